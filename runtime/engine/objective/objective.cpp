#include "runtime/engine/objective/objective.hpp"

#include <fmt/format.h>

#include <cmath>

#include "compiler/error.hpp"
#include "runtime/engine/objective/choose_device.hpp"
#include "runtime/engine/objective/dropped.hpp"
#include "runtime/engine/objective/exact_elbo.hpp"
#include "runtime/engine/summaries/evaluate.hpp"
#include "runtime/system/team.hpp"

namespace famc {
namespace {

/// The final ELBO averages as many draws as this much work allows, within these limits.
constexpr double elbo_budget = 2e9;
constexpr double fewest_elbo_draws = 10;
constexpr double most_elbo_draws = 4000;
/// A run of a few steps is a trial, which should not take far longer to measure than to make.
constexpr double elbo_draws_per_step = 20;
constexpr double float_precision = 1e-7;
/// In nats for each entry. An ELBO with more rounding is taken again in float64, if a step costs this little.
constexpr double most_rounding = 1e-3;
constexpr double most_interpreted = 1e7;

}  // namespace

Objective::Objective(Model& model, const Dataset& data, const Recipe& recipe,
                     const std::optional<Blocking>& kept)
    : whole(model), options_(recipe.options), plan_(std::make_unique<Plan>(model, data, recipe)) {
  checkpoint_bytes_ = checkpoint_bytes(*plan_);
  blocking = choose_blocking(model, data, options_, *plan_, kept);
  if (recipe.requires_memory) require_memory(data, *plan_, blocking.has_value());
  if (!blocking) {
    device_ = std::make_unique<Device>(*model.graph, plan_->data.tensors, plan_->processor);
    programs_ = load_with_setup(*device_, plan_->programs);
    return;
  }
  excerpts_.emplace(excerpts_of(model, data));
  const std::unique_ptr<Plan> at_once = std::move(plan_);
  // Blocks are shortened if a GPU has no room for one.
  for (Partition& partition = blocking->partition;; partition.fit_blocks(partition.length / 2)) {
    plan_.reset();
    block_ = std::make_unique<BlockModel>(*excerpts_, partition);
    plan_ = std::make_unique<Plan>(*block_, *at_once, recipe, blocking->has_minibatches);
    if (!team::any(!lower_for_device(*plan_, options_, partition.length > kernel::draw_group))) break;
  }
  device_.reset(blocks_ = new BlockDevice(*block_, {plan_->passes, plan_->programs, plan_->hoisted},
                                          plan_->processor, plan_->state));
}

void Objective::run(std::size_t list, std::int64_t draw) {
  blocks_ == nullptr ? device_->run(programs_[list], options_.seed, draw)
                     : blocks_->run_pass(list, options_.seed, draw);
}

void Objective::move_to(const Posterior& posterior) {
  upload_posterior(*device_, plan_->guides, posterior);
  for (std::size_t i = 0; i < plan_->switches.size(); ++i)
    device_->upload(plan_->dropped[i], dropped_factors(whole, plan_->switches[i], posterior));
}

void Objective::remember() {
  for (std::size_t i = 0; i < plan_->parameters.size(); ++i)
    device_->copy(plan_->parameters[i], plan_->remembered[i]);
}

void Objective::go_back() {
  for (std::size_t i = 0; i < plan_->parameters.size(); ++i)
    device_->copy(plan_->remembered[i], plan_->parameters[i]);
}

Measurement Objective::measure() {
  Measurement found = read(plan_->progress, -1, options_.kl_weight);
  if (plan_->draws() && found.failure.empty()) {
    const Measurement mirrored = read(plan_->progress, -2, options_.kl_weight);
    found.value = (found.value + mirrored.value) / 2;
    found.likelihood = (found.likelihood + mirrored.likelihood) / 2;
    found.failure = mirrored.failure;
  }
  return found;
}

void Objective::make_room(double more) {
  if (blocks_ != nullptr && team::leads())
    blocks_->make_room(static_cast<std::int64_t>(checkpoint_bytes_ + more));
}

Measurement Objective::read(const Meter& meter, std::int64_t draw, double kl_weight) {
  run(meter.list, draw);
  std::vector<Node> leaves;
  leaves.reserve(meter.parts.size());
  for (const Meter::Part& part : meter.parts) leaves.push_back(part.leaf);
  std::vector<float> values = device_->scalars(leaves);
  // Every rank must come to the same decisions.
  team::share(values);
  auto next = values.begin();
  Measurement found;
  for (const Meter::Part& part : meter.parts) {
    const Term& term = meter.terms[part.term];
    const double value = part.coefficient * *next++;
    found.value += (term.is_divergence ? kl_weight : 1) * value;
    if (!term.is_divergence) found.likelihood += value;
    if (term.expanded) found.cancellation += float_precision * std::abs(value);
    if (part.leaf) found.rounding += float_precision * std::abs(value);
    if (!std::isfinite(value)) found.failure = fmt::format("{} ({})", term.name, term.place);
  }
  rounding_ = found.rounding;
  return found;
}

std::pair<double, double> Objective::elbo() {
  const double most =
      std::clamp(elbo_draws_per_step * static_cast<double>(options_.steps.value_or(most_elbo_draws)),
                 fewest_elbo_draws, most_elbo_draws);
  const auto [mean, error] = average(plan_->bound, 1, most);
  if (!std::isfinite(mean) || rounding_ <= most_rounding * plan_->observed) return {mean, error};
  if (blocks_ != nullptr || plan_->step_cost.time > most_interpreted)
    return {mean, std::hypot(error, rounding_)};
  const double count =
      std::clamp(most_interpreted / plan_->step_cost.time, fewest_elbo_draws, most / 10 + fewest_elbo_draws);
  return interpret_elbo(*plan_, posterior(), options_.seed, plan_->draws() ? static_cast<int>(count) : 1);
}

std::pair<double, double> Objective::average(const Meter& meter, double kl_weight, double most) {
  if (!plan_->draws()) return {read(meter, 0, kl_weight).value, 0};
  const double count =
      std::floor(std::clamp(elbo_budget / plan_->step_cost.time, fewest_elbo_draws, most) / 2);
  double mean = 0;
  double squares = 0;
  for (int i = 1; i <= static_cast<int>(count); ++i) {
    const double surprise =
        ((read(meter, (-2 * i) - 1, kl_weight).value + read(meter, (-2 * i) - 2, kl_weight).value) / 2) -
        mean;
    mean += surprise / i;
    squares += surprise * surprise * (i - 1) / i;
  }
  return {mean, std::sqrt(squares / (count - 1) / count)};
}

Posterior Objective::posterior() {
  Posterior posterior(plan_->model.variables.size());
  for (std::size_t i = 0; i < posterior.size(); ++i) {
    for (const Part part : parts_of(plan_->model.variables[i]))
      posterior[i][part] = device_->download(plan_->guides[i][part]);
  }
  return posterior;
}

}  // namespace famc

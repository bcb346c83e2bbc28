#include "runtime/engine/objective/objective.hpp"

#include <fmt/format.h>

#include <cmath>

#include "compiler/error.hpp"
#include "runtime/engine/objective/choose_device.hpp"
#include "runtime/engine/objective/exact_elbo.hpp"
#include "runtime/infer/pace.hpp"
#include "runtime/system/team.hpp"

namespace famc {
namespace {

/// Steps number their draws from 0; measurements count down from here.
constexpr std::int64_t measuring_draw = -1;
/// The final ELBO averages as many draws as this much work allows, within these limits.
constexpr double elbo_budget = 2e9;
constexpr double fewest_elbo_draws = 10;
constexpr double most_elbo_draws = 4000;
/// A run of a few steps is a trial, which should not take far longer to measure than to make.
constexpr double elbo_draws_per_step = 20;
/// A search's fixed draws, which are apart from those that confirm it.
constexpr std::int64_t searching_draw = -100000;
constexpr double float_precision = 1e-7;
/// In nats for each entry. An ELBO with more rounding is taken again in float64, if a step costs this little.
constexpr double most_rounding = 1e-3;
constexpr double most_interpreted = 1e7;

}  // namespace

Trainer::Trainer(std::unique_ptr<TrainingPlan> plan, const FitOptions& options)
    : options_(options),
      plan_(std::move(plan)),
      device_(std::make_unique<Device>(*plan_->model.graph, plan_->data.tensors, plan_->processor)),
      entries_(observed_entries(plan_->model)),
      programs_(load_with_setup(*device_, plan_->programs)) {
  add_remembered();
}

Trainer::Trainer(const Excerpts& excerpts, Blocking& blocking, const TrainingPlan& whole,
                 const FitOptions& options, bool may_expand_squares)
    : options_(options), has_minibatches_(blocking.has_minibatches), entries_(observed_entries(whole.model)) {
  for (Partition& partition = blocking.partition;; partition.fit_blocks(partition.length / 2)) {
    plan_.reset();
    block_ = std::make_unique<BlockModel>(excerpts, partition);
    plan_ = std::make_unique<TrainingPlan>(*block_, whole, options, may_expand_squares, has_minibatches_);
    const bool can_shorten = partition.length > kernel::draw_group;
    if (!team::any(!lower_for_device(*plan_, *block_->model.graph, options, can_shorten))) break;
  }
  add_remembered();
  auto device =
      std::make_unique<BlockDevice>(*block_, BlockPrograms{plan_->passes, plan_->programs, plan_->hoisted},
                                    plan_->processor, remembered_, !plan_->slopes.empty());
  blocks_ = device.get();
  device_ = std::move(device);
}

void Trainer::add_remembered() {
  state_ = plan_->update.memory;
  for (const Node parameter : plan_->update.parameters)
    state_.push_back(remembered_.emplace_back(plan_->model.graph->add_tensor(tensor_of(parameter))));
}

void Trainer::run(std::size_t list, std::int64_t draw) {
  if (blocks_ == nullptr) {
    device_->run(programs_[list], options_.seed, draw);
  } else {
    blocks_->run_pass(list, options_.seed, draw);
  }
}

bool Trainer::draws() const {
  return std::ranges::any_of(plan_->terms, [](const Term& term) { return !term.drawn.empty(); });
}

bool Trainer::expands() const { return std::ranges::any_of(plan_->terms, &Term::expanded); }

void Trainer::start_from(const Posterior& posterior) {
  upload_posterior(*device_, plan_->guides, posterior);
  remember();
  undo();
}

void Trainer::set_pace(double rate, std::int64_t age, const std::vector<float>& held) {
  const UpdateSettings& settings = plan_->update.settings;
  for (const Node leaf : settings.rates) device_->set(leaf, rate);
  for (const float variable : held) device_->set(settings.rates[static_cast<std::size_t>(variable)], 0);
  device_->set(settings.age, static_cast<double>(age));
}

void Trainer::step(std::int64_t draw, double rate, std::int64_t age, const std::vector<float>& held) {
  set_pace(rate, age, held);
  if (!has_minibatches_) {
    run(0, draw);
    return;
  }
  blocks_->run_minibatches(0, options_.seed, draw, [&](std::int64_t done, std::int64_t count) {
    device_->set(plan_->update.settings.shared_age, static_cast<double>(((age - 1) * count) + done));
  });
}

void Trainer::place(std::int64_t draw, double rate, std::int64_t age) {
  set_pace(rate, age, {});
  blocks_->run_pass(0, options_.seed, draw, false);
}

Measurement Trainer::read(const Meter& meter, std::int64_t draw, double kl_weight) {
  run(meter.program, draw);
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
    if (term.expanded) found.cancelled += std::abs(value);
    if (part.leaf) found.rounding += float_precision * std::abs(value);
    if (!std::isfinite(value)) found.failure = fmt::format("{} ({})", term.name, term.place);
  }
  rounding_ = found.rounding;
  return found;
}

Measurement Trainer::measure() { return read(plan_->progress, measuring_draw, options_.kl_weight); }

std::pair<Measurement, std::vector<double>> Trainer::height_and_slope(int draws) {
  Measurement height;
  std::vector<double> slope;
  for (int i = 0; i < draws; ++i) {
    const Measurement one = read(plan_->progress, searching_draw - i, options_.kl_weight);
    height.value += one.value / draws;
    height.rounding += one.rounding / draws;
    run(plan_->progress.program + 1, searching_draw - i);
    std::size_t next = 0;
    for (const Node leaf : plan_->slopes) {
      for (const double entry : device_->download(leaf))
        (i == 0 ? slope.emplace_back() : slope[next++]) += entry / draws;
    }
  }
  team::share(slope);
  return {height, slope};
}

std::vector<std::vector<float>> Trainer::point_variances() {
  std::vector<std::vector<float>> variances(plan_->model.variables.size());
  for (std::size_t i = 0; i < variances.size(); ++i) {
    const Node location = plan_->guides[i][Location];
    if (plan_->guides[i][LogScale]) continue;
    const auto gain = plan_->update.gains.find(location);
    variances[i] = gain == plan_->update.gains.end() ? std::vector(device_->download(location).size(), 0.01F)
                                                     : device_->download(gain->second);
    team::share(variances[i]);
  }
  return variances;
}

std::pair<double, double> Trainer::elbo() {
  const double most =
      std::clamp(elbo_draws_per_step * static_cast<double>(options_.steps.value_or(most_elbo_draws)),
                 fewest_elbo_draws, most_elbo_draws);
  const auto [mean, error] = average(plan_->bound, 1, most);
  if (!std::isfinite(mean) || rounding_ <= most_rounding * entries_) return {mean, error};
  if (blocks_ != nullptr || plan_->step_cost.time > most_interpreted)
    return {mean, std::hypot(error, rounding_)};
  const double count =
      std::clamp(most_interpreted / plan_->step_cost.time, fewest_elbo_draws, most / 10 + fewest_elbo_draws);
  return interpret_elbo(*plan_, posterior(), options_.seed, draws() ? static_cast<int>(count) : 1);
}

std::pair<double, double> Trainer::average(const Meter& meter, double kl_weight, double most) {
  const double count =
      draws() ? std::floor(std::clamp(elbo_budget / plan_->step_cost.time, fewest_elbo_draws, most)) : 1;
  double mean = 0;
  double squares = 0;
  for (int i = 1; i <= static_cast<int>(count); ++i) {
    const double surprise = read(meter, measuring_draw - i, kl_weight).value - mean;
    mean += surprise / i;
    squares += surprise * surprise * (i - 1) / i;
  }
  return {mean, count > 1 ? std::sqrt(squares / (count - 1) / count) : 0};
}

void Trainer::remember() {
  for (std::size_t i = 0; i < remembered_.size(); ++i)
    device_->copy(plan_->update.parameters[i], remembered_[i]);
}

void Trainer::undo() {
  for (std::size_t i = 0; i < remembered_.size(); ++i)
    device_->copy(remembered_[i], plan_->update.parameters[i]);
  for (const Node leaf : plan_->update.memory) device_->clear(leaf);
}

Posterior Trainer::posterior() {
  Posterior posterior(plan_->model.variables.size());
  for (std::size_t i = 0; i < posterior.size(); ++i) {
    for (const Part part : parts_of(plan_->model.variables[i]))
      posterior[i][part] = device_->download(plan_->guides[i][part]);
  }
  return posterior;
}

std::vector<std::vector<float>> Trainer::state() {
  std::vector<std::vector<float>> arrays;
  arrays.reserve(state_.size());
  for (const Node leaf : state_) arrays.push_back(device_->download(leaf));
  return arrays;
}

void Trainer::restore(const Posterior& posterior, const std::vector<std::vector<float>>& state) {
  if (state.size() != state_.size())
    throw UserError("this fit was made by another optimiser, so it cannot be resumed");
  upload_posterior(*device_, plan_->guides, posterior);
  for (std::size_t i = 0; i < state.size(); ++i) device_->upload(state_[i], state[i]);
}

}  // namespace famc

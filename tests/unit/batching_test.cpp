// Random models in blocks and in minibatches, against the same models in one piece.

#include <doctest/doctest.h>

#include "compiler/batching/samples.hpp"
#include "runtime/engine/objective/choose_device.hpp"
#include "runtime/engine/objective/curvature.hpp"
#include "runtime/infer/steps.hpp"
#include "tests/unit/support/random_models.hpp"
#include "tests/unit/support/worst_error.hpp"

namespace famc {
namespace {

/// The rows fill no whole number of blocks or groups.
constexpr Shape shape{.rows = 151, .columns = 29, .factors = 2, .groups = 3};

struct Trainer {
  Trainer(RandomModel& made, const FitOptions& options, const std::optional<Blocking>& blocking)
      : objective(made.model, made.data,
                  {options,
                   [&](Plan& plan) {
                     rule = {plan, options};
                     curvature = {plan, 1};
                   }},
                  blocking) {}

  /// The locations' entries of one of the curvature's vectors.
  std::vector<double> locations(Curvature::Vector which) {
    std::vector<double> all;
    for (const Curvature::Entry& entry : curvature.entries) {
      if (entry.part == Location)
        std::ranges::copy(objective.device().download(entry.vectors[which]), std::back_inserter(all));
    }
    return all;
  }
  std::pair<Measurement, std::vector<double>> height_and_slope() {
    curvature.confine(objective, std::vector(objective.whole.variables.size(), true));
    curvature.add_gradient(objective, 2, 0, 1);
    return {objective.measure(), locations(Curvature::Residual)};
  }
  void step(std::int64_t draw) { rule.take(objective, {.draw = draw, .age = draw + 1}); }

  StepRule rule;
  Curvature curvature;
  Objective objective;
};

/// One model with the same guides, in blocks and in one piece.
struct Twins {
  Twins(unsigned seed, std::int64_t groups, const Shape& own = shape) : made(random_model(seed, own)) {
    const Guides guides(made.model);
    randomise_guides(seed, made, guides);
    for (std::size_t i = 0; i < made.model.variables.size(); ++i) {
      GuideValues& guide = start.emplace_back();
      for (const Part part : parts_of(made.model.variables[i])) {
        const std::vector<double>& values = made.values[guides[i][part]->tensor];
        guide[part].assign(values.begin(), values.end());
      }
    }
    const Blocking blocking{.partition = {.groups = groups, .length = 64}, .pilot_groups = groups};
    blocks = std::make_unique<Trainer>(
        made, FitOptions{.seed = seed, .batch = (shape.rows + groups - 1) / groups}, blocking);
    whole = std::make_unique<Trainer>(made, FitOptions{.seed = seed}, std::nullopt);
    blocks->objective.move_to(start);
    whole->objective.move_to(start);
  }

  bool is_local(std::size_t variable) const {
    return Axes(made.model.variables[variable].axes).has(sample_axis(made.model));
  }

  /// The objective, and its gradient by the shared latents' locations.
  std::vector<double> shared_gradient(Trainer& trainer) const {
    const auto [height, slope] = trainer.height_and_slope();
    std::vector<double> shared{height.value / shape.rows};
    auto next = slope.begin();
    for (std::size_t i = 0; i < start.size(); next += std::ssize(start[i++][Location])) {
      if (!is_local(i)) shared.insert(shared.end(), next, next + std::ssize(start[i][Location]));
    }
    return shared;
  }

  RandomModel made;
  Posterior start;
  std::unique_ptr<Trainer> blocks;
  std::unique_ptr<Trainer> whole;
};

TEST_CASE("a block that is shorter than the factor axis has the draws of one piece") {
  int compared = 0;
  for (unsigned seed = 0; seed < 12; ++seed) {
    const Twins twins(seed, 1, {.rows = shape.rows, .columns = 5, .factors = 70, .groups = 3});
    INFO("seed ", seed, twins.made.text);
    const Measurement whole = twins.whole->objective.measure();
    if (!twins.whole->objective.plan().draws() || !whole.failure.empty()) continue;
    ++compared;
    CHECK(twins.blocks->objective.measure().value == doctest::Approx(whole.value).epsilon(1e-5));
  }
  CHECK(compared >= 3);
}

TEST_CASE("blocks give the objective, the gradient, the curvature and the step of one piece") {
  for (unsigned seed = 0; seed < 24; ++seed) {
    const Twins twins(seed, 1);
    INFO("seed ", seed, twins.made.text);
    const auto [height, slope] = twins.blocks->height_and_slope();
    const auto [whole_height, whole_slope] = twins.whole->height_and_slope();
    CHECK(height.value == doctest::Approx(whole_height.value).epsilon(1e-5));
    CHECK(worst_error(slope, whole_slope) < 1e-4);
    CHECK(twins.blocks->curvature.multiply(twins.blocks->objective, 0) ==
          doctest::Approx(twins.whole->curvature.multiply(twins.whole->objective, 0)).epsilon(1e-3));
    CHECK(worst_error(twins.blocks->locations(Curvature::Product),
                      twins.whole->locations(Curvature::Product)) < 1e-3);
    for (Trainer* trainer : {twins.blocks.get(), twins.whole.get()}) trainer->step(0);
    const Posterior moved = twins.blocks->objective.posterior();
    const Posterior wanted = twins.whole->objective.posterior();
    for (std::size_t i = 0; i < moved.size(); ++i) {
      for (const auto part : {Location, LogScale, GateLogit}) {
        CHECK(worst_error(moved[i][part], wanted[i][part]) < 1e-3);
      }
    }
  }
}

TEST_CASE("the mean minibatch gradient is the full gradient") {
  constexpr std::int64_t groups = 4;
  for (unsigned seed = 100; seed < 124; ++seed) {
    Twins twins(seed, groups);
    INFO("seed ", seed, twins.made.text);
    // A sample's draws depend on its group, so they are made too small to matter.
    for (std::size_t i = 0; i < twins.start.size(); ++i) {
      if (twins.is_local(i)) std::ranges::fill(twins.start[i][LogScale], -15);
    }
    for (Trainer* trainer : {twins.blocks.get(), twins.whole.get()}) trainer->objective.move_to(twins.start);
    const std::vector<double> full = twins.shared_gradient(*twins.whole);
    std::vector<double> mean(full.size());
    for (std::int64_t group = 0; group < groups; ++group) {
      twins.blocks->objective.blocks()->use_groups(group, group + 1);
      const std::vector<double> one = twins.shared_gradient(*twins.blocks);
      CHECK(worst_error(one, full) > 1e-4);
      for (std::size_t i = 0; i < one.size(); ++i) mean[i] += one[i] / groups;
    }
    CHECK(worst_error(mean, full) < 1e-4);
  }
}

TEST_CASE("a minibatch leaves the guides and the optimiser's state of other samples alone") {
  const Twins twins(7, 4);
  Trainer& trainer = *twins.blocks;
  trainer.step(0);
  const auto snapshot = [&] {
    std::vector<std::vector<float>> arrays;
    for (const Node leaf : trainer.objective.plan().state)
      arrays.push_back(trainer.objective.device().download(leaf));
    for (const GuideValues& guide : trainer.objective.posterior())
      arrays.insert(arrays.end(), {guide[Location], guide[LogScale]});
    // The number of rows is prime, so no other array's size is a multiple of it.
    std::erase_if(arrays, [](const auto& array) { return array.empty() || array.size() % shape.rows != 0; });
    return arrays;
  };
  const std::vector<std::vector<float>> before = snapshot();
  trainer.objective.blocks()->use_groups(0, 1);
  trainer.step(1);
  const std::vector<std::vector<float>> after = snapshot();
  std::set<std::int64_t> changed;
  for (std::size_t i = 0; i < before.size(); ++i) {
    for (std::int64_t at = 0; at < std::ssize(before[i]); ++at) {
      if (before[i][at] != after[i][at]) changed.insert(at * shape.rows / std::ssize(before[i]));
    }
  }
  CHECK(std::vector(changed.begin(), changed.end()) == trainer.objective.blocking->partition.rows_in(1));
}

TEST_CASE("every sample is in exactly one block, and groups differ in size by one at most") {
  for (const std::int64_t rows : {1, 63, 64, 65, 1000, 4099}) {
    for (const std::int64_t groups : {std::int64_t{1}, std::min<std::int64_t>(7, rows), rows}) {
      Partition partition{.rows = rows, .groups = groups, .seed = 3};
      partition.fit_blocks(100);
      std::vector<int> visits(rows);
      std::vector<std::int64_t> sizes(groups);
      for (const Window& window : partition.windows_of(0)) {
        for (const std::int64_t row : window.rows) ++visits[row];
        sizes[window.group] += std::ssize(window.rows);
      }
      CHECK(std::ranges::count(visits, 1) == rows);
      CHECK(std::ranges::max(sizes) - std::ranges::min(sizes) <= 1);
    }
  }
}

TEST_CASE("samples are tied by a function of a sum of their latents, or in pairs") {
  const auto is_tied = [](const std::string& statement) {
    const Model model = model_from(
        "axis n = 5\naxis m = n\ndata y[n]\nlatent z[n] ~ Normal(0, 1)\n"
        "latent b ~ Normal(0, 1)\nobserve y ~ Normal(z + b, 1)\n" +
        statement);
    return find_tie(model, sample_axis(model)).has_value();
  };
  CHECK_FALSE(is_tied(""));
  CHECK_FALSE(is_tied("target += -b^2 * sum(n, z^2)"));
  CHECK_FALSE(is_tied("target += -(z - mean(n, y))^2 / sd(n, y)"));
  CHECK_FALSE(is_tied("axis k = 2\nlatent u[n, k] ~ Normal(0, 1)\ntarget += -mean(n, u^2)"));
  CHECK(is_tied("axis visit\ndata of[visit] : n\nlet seen = y[n = of]"));
  CHECK(is_tied("target += -sum(n, z) * sum(n, y * z)"));
  CHECK(is_tied("target += -sum(n, z)^2"));
  CHECK(is_tied("target += -(z - mean(n, z))^2"));
  CHECK(is_tied("target += -(z - z[n = m])^2"));
}

}  // namespace
}  // namespace famc

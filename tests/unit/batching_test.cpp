// Random models in blocks and in minibatches, against the same models in one piece.

#include <doctest/doctest.h>

#include "compiler/batching/samples.hpp"
#include "runtime/engine/objective/choose_device.hpp"
#include "runtime/engine/objective/objective.hpp"
#include "tests/unit/support/random_models.hpp"
#include "tests/unit/support/worst_error.hpp"

namespace famc {
namespace {

/// The rows fill no whole number of blocks or groups.
constexpr Shape shape{.rows = 151, .columns = 29, .factors = 2, .groups = 3};

/// One model with the same guides in two trainers.
struct Twins {
  Twins(unsigned seed, std::int64_t groups)
      : made(random_model(seed, shape)), excerpts(made.model, made.data) {
    auto plan = std::make_unique<TrainingPlan>(made.model, made.data, options);
    randomise_guides(seed, made, plan->guides);
    const auto values = [&](Node leaf) {
      return leaf ? std::vector<float>(made.values[leaf->tensor].begin(), made.values[leaf->tensor].end())
                  : std::vector<float>();
    };
    for (std::size_t i = 0; i < made.model.variables.size(); ++i) {
      const GuideLeaves& guide = plan->guides[i];
      start.push_back({values(guide[Location]), values(guide[LogScale]), values(guide[GateLogit])});
    }
    blocking = {.partition = {.rows = shape.rows, .groups = groups, .seed = seed},
                .has_minibatches = groups > 1};
    blocking.partition.fit_blocks(64);
    blocks = std::make_unique<Trainer>(excerpts, blocking, *plan, options, true);
    lower_for_device(*plan, *made.model.graph, options);
    whole = std::make_unique<Trainer>(std::move(plan), options);
    blocks->start_from(start);
    whole->start_from(start);
  }

  bool is_local(std::size_t variable) const {
    return Axes(made.model.variables[variable].axes).has(excerpts.samples());
  }

  /// The objective, and its gradient by the shared latents' locations.
  std::vector<double> shared_gradient(Trainer& trainer) const {
    const auto [height, slope] = trainer.height_and_slope(1);
    std::vector<double> shared{height.value / shape.rows};
    auto next = slope.begin();
    for (std::size_t i = 0; i < start.size(); next += std::ssize(start[i++][Location])) {
      if (!is_local(i)) shared.insert(shared.end(), next, next + std::ssize(start[i][Location]));
    }
    return shared;
  }

  FitOptions options;
  RandomModel made;
  Excerpts excerpts;
  Posterior start;
  Blocking blocking;
  std::unique_ptr<Trainer> blocks;
  std::unique_ptr<Trainer> whole;
};

TEST_CASE("blocks give the objective, the gradient and the step of one piece") {
  for (unsigned seed = 0; seed < 24; ++seed) {
    const Twins twins(seed, 1);
    INFO("seed ", seed, twins.made.text);
    const auto [height, slope] = twins.blocks->height_and_slope(1);
    const auto [whole_height, whole_slope] = twins.whole->height_and_slope(1);
    CHECK(height.value == doctest::Approx(whole_height.value).epsilon(1e-5));
    CHECK(worst_error(slope, whole_slope) < 1e-4);
    for (Trainer* trainer : {twins.blocks.get(), twins.whole.get()}) trainer->step(0, 1, 1, {});
    const Posterior moved = twins.blocks->posterior();
    const Posterior wanted = twins.whole->posterior();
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
    for (Trainer* trainer : {twins.blocks.get(), twins.whole.get()}) trainer->start_from(twins.start);
    const std::vector<double> full = twins.shared_gradient(*twins.whole);
    std::vector<double> mean(full.size());
    for (std::int64_t group = 0; group < groups; ++group) {
      twins.blocks->blocks()->use_groups(group, group + 1);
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
  trainer.step(0, 1, 1, {});
  const auto snapshot = [&] {
    std::vector<std::vector<float>> arrays = trainer.state();
    for (const GuideValues& guide : trainer.posterior())
      arrays.insert(arrays.end(), {guide[Location], guide[LogScale]});
    // The number of rows is prime, so no other array's size is a multiple of it.
    std::erase_if(arrays, [](const auto& array) { return array.empty() || array.size() % shape.rows != 0; });
    return arrays;
  };
  const std::vector<std::vector<float>> before = snapshot();
  trainer.blocks()->use_groups(0, 1);
  trainer.step(1, 1, 2, {});
  const std::vector<std::vector<float>> after = snapshot();
  std::set<std::int64_t> changed;
  for (std::size_t i = 0; i < before.size(); ++i) {
    for (std::int64_t at = 0; at < std::ssize(before[i]); ++at) {
      if (before[i][at] != after[i][at]) changed.insert(at * shape.rows / std::ssize(before[i]));
    }
  }
  CHECK(std::vector(changed.begin(), changed.end()) == twins.blocking.partition.rows_in(1));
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

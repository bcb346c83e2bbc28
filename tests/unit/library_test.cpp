// The public interface, from arrays in memory. `./dev sanitize` runs these under ThreadSanitizer.

#include <doctest/doctest.h>
#include <fmt/format.h>

#include <future>
#include <random>

#include "runtime/workflows/compare.hpp"

namespace famc {
namespace {

constexpr int rows = 60;
constexpr int columns = 40;

/// OpenMP's own threads are not instrumented, so each call keeps to the thread that makes it.
const Context alone{.threads = 1};

std::vector<std::string> names(const char* prefix, int count) {
  std::vector<std::string> all;
  while (std::ssize(all) < count) all.push_back(fmt::format("{}{}", prefix, all.size()));
  return all;
}

/// Two factors, the second of them the stronger, under noise of sd 0.3.
struct Planted {
  explicit Planted(unsigned seed) {
    std::mt19937 engine(seed);
    const auto normal = [&] { return std::normal_distribution<float>()(engine); };
    std::vector<std::array<float, 2>> loadings(columns);
    for (int j = 0; j < columns; ++j) loadings[j][j % 2] = (j % 2 == 0 ? 1 : 2) * (1 + (0.2F * normal()));
    for (int i = 0; i < rows; ++i) {
      const std::array z{normal(), strong.emplace_back(normal())};
      for (const auto& w : loadings)
        noisy.push_back(signal.emplace_back((z[0] * w[0]) + (z[1] * w[1])) + (0.3F * normal()));
    }
  }

  Inputs inputs() const {
    return Inputs().add("rna", dense_array({noisy, nullptr}, {names("s", rows), names("g", columns)}));
  }

  std::vector<float> strong;
  std::vector<float> signal;
  std::vector<float> noisy;
};

Program mofa(int factors) { return {load_sources("mofa"), {{"factor", std::to_string(factors)}}}; }
const FitOptions one_start{.starts = 1};

double rms_difference(const std::vector<float>& a, const std::vector<float>& b) {
  double sum = 0;
  for (std::size_t i = 0; i < a.size(); ++i) sum += std::pow(a[i] - b.at(i), 2);
  return std::sqrt(sum / static_cast<double>(a.size()));
}

TEST_CASE("library: a borrowed array is fitted where it lies, and the strongest factor comes first") {
  const Planted planted(1);
  const Problem problem = bind(mofa(3), planted.inputs(), alone);
  const Result result = fit(problem, one_start, alone);
  CHECK(result.fit.status == Status::Converged);
  CHECK(std::ranges::count(result.problem.data.arrays, planted.noisy.data(),
                           [](const Array& a) { return a.dense.data(); }) == 1);
  CHECK(result.factors.tables.at(0).active == std::vector{true, true, false});

  const Labelled z = summarise(result, "z", Statistic::Mean, alone);
  CHECK(z.axes.at(0).labels == names("s", rows));
  double product = 0;
  for (int i = 0; i < rows; ++i) product += z.values[3 * i] * planted.strong[i] / rows;
  CHECK(product > 0.7);
  CHECK(rms_difference(predict(result, "rna", Statistic::Mean, alone).values, planted.signal) < 0.12);
}

TEST_CASE("library: an untidy sparse array gives what its dense twin does, and is left as it was") {
  const std::vector<std::int32_t> indices{2, 0, 1, 1};
  const std::vector<float> values{5, 1, 0, 3};
  const Program program{sources_from_text(
      "m.fam", "axis a, b\ndata y[a, b]\nlatent m[b] ~ Normal(0, 1)\nobserve y ~ Normal(m, 1)")};
  const auto bound = [&](LabelledArray array) {
    return bind(program, Inputs().add("y", std::move(array)), alone).data.arrays[0].dense;
  };
  CHECK(
      bound(sparse_array({{0, 3, 4}, {indices, nullptr}, {values, nullptr}}, names("r", 2), names("c", 3))) ==
      bound(dense_array({1, 0, 5, 0, 3, 0}, {names("r", 2), names("c", 3)})));
  CHECK(indices == std::vector{2, 0, 1, 1});
  CHECK_THROWS_AS(
      sparse_array({{0, 3, 4}, {indices, nullptr}, {values, nullptr}}, names("r", 2), names("c", 2)),
      UserError);
}

TEST_CASE("library: two threads fit, query and compare as one does") {
  const Planted planted(2);
  const Problem problem = bind(mofa(2), planted.inputs(), alone);
  const Result shared = fit(problem, one_start, alone);
  const std::size_t nodes = shared.problem.model.graph->node_count();
  const auto work = [&] {
    const Comparison comparison =
        compare(list_candidates({mofa(2)}, planted.inputs(), one_start, {{"factor", {"1", "2"}}}),
                planted.inputs(), {}, alone);
    return std::tuple(fit(problem, one_start, alone).fit.posterior,
                      predict(shared, "rna", Statistic::Sd, alone).values,
                      comparison.winner().program.settings.back().second, comparison.standings[1].diff);
  };
  auto other = std::async(std::launch::async, work);
  const auto own = work();
  CHECK((own == other.get()));
  CHECK((std::get<0>(own) == shared.fit.posterior));
  CHECK(std::get<2>(own) == "2");
  CHECK(std::get<3>(own) < -0.3);
  CHECK(shared.problem.model.graph->node_count() == nodes);
}

TEST_CASE("library: a cancelled fit is returned as it stands") {
  const Planted planted(3);
  int asked = 0;
  const Result result = fit(bind(mofa(2), planted.inputs(), alone), one_start,
                            {.threads = 1, .is_cancelled = [&] { return ++asked > 7; }});
  CHECK(result.fit.status == Status::Interrupted);
  CHECK(result.fit.steps == 7);
}

TEST_CASE("library: an error holds its cause, its remedy and the option in it") {
  try {
    bind({load_sources("glm_pca")}, {}, alone);
    FAIL("nothing was bound");
  } catch (const UserError& error) {
    CHECK(error.cause.text() == "the model needs the data counts[cell, gene]");
    CHECK(error.remedy.text([](const Option& one) { return one.name + "(" + one.value + ")"; }) ==
          "add data(counts=PATH)");
    CHECK(std::string(error.what()).ends_with("\n  add --data counts=PATH"));
  }
}

TEST_CASE("memory: fits in turn do not grow the process") {
  const Program program{
      sources_from_text("m.fam", "axis a\ndata y[a]\nlatent m ~ Normal(0, 1)\nobserve y ~ Normal(m, 1)")};
  const Problem problem = bind(program, Inputs().add("y", dense_array({1, 2, 3}, {names("r", 3)})), alone);
  const auto held_after = [&](int fits) {
    while (fits-- > 0) summarise(fit(problem, {.steps = 2}, alone), "m", Statistic::Mean, alone);
    trim_heap();
    return resident_bytes();
  };
  const std::int64_t settled = held_after(30);
  const char* count = std::getenv("FAMC_FITS_IN_TURN");
  CHECK(held_after(count == nullptr ? 150 : std::stoi(count)) - settled < 600000);
}

}  // namespace
}  // namespace famc

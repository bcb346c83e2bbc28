#include <doctest/doctest.h>

#include <bit>
#include <cmath>

#include "compiler/algebra/simplify.hpp"
#include "compiler/graph/differentiate.hpp"
#include "compiler/graph/interpreter.hpp"
#include "compiler/graph/print.hpp"
#include "compiler/kernel/random.hpp"
#include "runtime/engine/device/programs.hpp"

namespace famc {
namespace {

using Points = std::vector<float>;

const Points reals{-1e4F, -80,  -17,  -3.3F, -0.6F, -0.4F, -1e-3F, -1e-9F, 1e-9F,
                   1e-3F, 0.3F, 0.7F, 1.9F,  4.1F,  17,    80,     1e4F};
const Points positives{1e-30F, 1e-9F, 1e-3F, 0.3F, 0.9F, 1.1F, 1.5F, 2.2F,
                       3.9F,   4.1F,  17,    1e3F, 1e6F, 1e9F, 1e30F};
const Points units{1e-30F, 1e-6F, 0.01F, 0.3F, 0.6F, 0.99F, 0.999999F};
const Points concentrations{1e-6F, 0.01F, 0.7F, 3, 50, 1e4F, 1e6F, 1e9F};
const Points rises{0, 0.5F, 1, 3, 40, 5e3F, 3e6F};

struct Case {
  Op op;
  Points first;
  Points second;
  double floor = 1e-30;  ///< errors are relative to this where the value is smaller
  double exponent = 0;
};

std::vector<Case> cases() {
  std::vector<Case> all;
  for (const Op op : {Op::Add, Op::Mul, Op::Min, Op::Max, Op::Less, Op::LessEqual, Op::Equal, Op::NotEqual,
                      Op::LogAddExp}) {
    all.push_back({op, reals, {-17, -0.5F, 0.3F, 2, 100}, 1});
  }
  for (const Op op : {Op::Exp, Op::Expm1, Op::Abs, Op::Tanh, Op::Sigmoid, Op::Softplus, Op::NormalCdf})
    all.push_back({op, reals});
  for (const Op op : {Op::Sin, Op::Cos}) all.push_back({op, reals, {}, 1});
  for (const Op op : {Op::Log, Op::Log1p}) all.push_back({op, positives});
  for (const Op op : {Op::Lgamma, Op::Digamma}) all.push_back({op, positives, {}, 1});
  for (const double exponent : {-2.0, -1.0, -0.5, 0.3, 0.5, 1.5, 2.0, 3.0})
    all.push_back({Op::Pow, concentrations, {}, 1e-30, exponent});
  all.push_back({Op::LogNormalCdf, reals});
  all.push_back({Op::Logit, units});
  all.push_back({Op::LogRising, concentrations, rises, 1});
  all.push_back({Op::DigammaRising, concentrations, rises});
  return all;
}

/// One operation over a grid of its arguments.
struct Grid {
  Grid(Graph& graph, const Case& test) {
    for (const Points& points : std::array{test.first, test.second}) {
      if (points.empty()) continue;
      axes.push_back(graph.add_axis("points", std::ssize(points)));
      leaves.push_back(graph.add_tensor({"x", Role::State, {axes.back()}}));
      values[leaves.back()->tensor].assign(points.begin(), points.end());
    }
    result = test.op == Op::Pow ? pow(leaves[0], test.exponent) : famc::apply(test.op, leaves);
  }

  std::vector<Axis> axes;
  std::vector<Node> leaves;
  TensorValues values;
  Node result;
};

std::vector<int> available_lanes() {
  std::vector<int> lanes;
  for (int width = 16; width >= 4; width /= 2) {
    if (width <= host_target().lanes) lanes.push_back(width);
    if (width > host_target().lanes) MESSAGE("skipped: this processor has no vectors of ", width, " lanes");
  }
  return lanes;
}

std::vector<float> draw(int lanes, std::uint64_t seed, std::int64_t run, int stream) {
  Graph graph;
  const std::vector<Axis> axes{graph.add_axis("row", 1999), graph.add_axis("column", 101)};
  const Node result = graph.add_tensor({"result", Role::Data, axes});
  const Node noise = graph.add_tensor({"noise", Role::Noise, axes, stream});
  const std::map<int, HostTensor> no_data;
  Device device(graph, no_data);
  device.run(
      load_with_setup(device, lower_with_setup(graph, {{Outputs{{result, noise}}}}, target_with(lanes)))[0],
      seed, run);
  return device.download(result);
}

double mean_product(const std::vector<float>& a, const std::vector<float>& b, std::size_t lag = 0) {
  double total = 0;
  for (std::size_t i = lag; i < a.size(); ++i) total += a[i] * b[i - lag];
  return total / static_cast<double>(a.size());
}

TEST_CASE("vector maths matches float64 at every width, at extreme arguments too") {
  for (const int lanes : available_lanes()) {
    Graph graph;
    const std::vector<Case> all = cases();
    std::vector<Grid> grids;
    Outputs outputs;
    for (const Case& test : all) {
      const Grid& grid = grids.emplace_back(graph, test);
      outputs.push_back({graph.add_tensor({"result", Role::Data, grid.axes}), grid.result});
    }
    const std::map<int, HostTensor> no_data;
    Device device(graph, no_data);
    const Executable program =
        load_with_setup(device, lower_with_setup(graph, {{outputs, 1e9}}, target_with(lanes)))[0];
    for (std::size_t i = 0; i < all.size(); ++i) {
      device.upload(grids[i].leaves[0], all[i].first);
      if (!all[i].second.empty()) device.upload(grids[i].leaves[1], all[i].second);
    }
    device.run(program);
    for (std::size_t i = 0; i < all.size(); ++i) {
      const std::vector<float> ours = device.download(outputs[i].target);
      const std::vector<double> exact = interpret(grids[i].result, grids[i].axes, grids[i].values);
      for (std::size_t j = 0; j < exact.size(); ++j) {
        INFO(std::string(name_of(all[i].op)), " at point ", j, ": ", ours[j], " for ", exact[j]);
        if (exact[j] > 3e38) {
          CHECK(std::isinf(ours[j]));
        } else {
          CHECK(std::abs(ours[j] - exact[j]) <= 3e-6 * std::max(std::abs(exact[j]), all[i].floor));
        }
      }
    }
  }
}

/// The Hessian of `objective` along a direction, against the change in its gradient.
void check_curvature(Node objective, const std::vector<Node>& leaves, const TensorValues& values) {
  const std::vector<Node> gradients = differentiate(objective, leaves);
  std::map<Node, Node> directions;
  for (const Node leaf : leaves) directions[leaf] = 2 + apply(Op::Sin, {leaf});
  const std::vector<Node> products = tangents(gradients, directions);
  for (std::size_t side = 0; side < leaves.size(); ++side) {
    const auto along = [&](Node value, double length) {
      TensorValues moved = values;
      for (const Node leaf : leaves) {
        for (double& entry : moved[leaf->tensor]) entry += length * (2 + std::sin(entry));
      }
      return interpret(value, tensor_of(leaves[side]).axes, moved);
    };
    const std::vector<double> above = along(gradients[side], 1e-7);
    const std::vector<double> below = along(gradients[side], -1e-7);
    for (std::size_t i = 0; const double product : along(products[side], 0)) {
      CHECK(product == doctest::Approx((above[i] - below[i]) / 2e-7).epsilon(1e-3));
      ++i;
    }
  }
}

TEST_CASE("every operation's first two derivatives match finite differences") {
  for (Case test : cases()) {
    if (test.op == Op::Digamma || test.op == Op::DigammaRising) continue;  // these only arise as derivatives
    std::erase_if(test.first,
                  [](float x) { return std::abs(x) < 1e-3 || std::abs(x) > 20 || x == 0.999999F; });
    if (!test.second.empty()) test.second = {0.45F, 2.5F};
    Graph graph;
    const Grid grid(graph, test);
    INFO(std::string(name_of(test.op)));
    check_curvature(sum(grid.result->axes, grid.result), grid.leaves, grid.values);
    const std::vector<Node> gradients = differentiate(sum(grid.result->axes, grid.result), grid.leaves);
    for (std::size_t side = 0; side < grid.leaves.size(); ++side) {
      const std::vector<double> slopes = interpret(gradients[side], {grid.axes[side]}, grid.values);
      const auto shifted = [&](double by) {
        TensorValues values = grid.values;
        for (double& entry : values[grid.leaves[side]->tensor]) entry += by;
        return interpret(sum(grid.result->axes - Axes{grid.axes[side]}, grid.result), {grid.axes[side]},
                         values);
      };
      const std::vector<double> above = shifted(1e-6);
      const std::vector<double> below = shifted(-1e-6);
      for (std::size_t i = 0; i < slopes.size(); ++i) {
        INFO("at point ", i);
        CHECK(slopes[i] == doctest::Approx((above[i] - below[i]) / 2e-6).epsilon(1e-5));
      }
    }
  }
}

TEST_CASE("sums, lookups, renames and diagonals have the derivatives of finite differences") {
  Graph graph;
  const Axis a = graph.add_axis("a", 3);
  const Axis b = graph.copy_axis(a, "b");
  const Axis row = graph.add_axis("row", 2);
  const Node m = graph.add_tensor({"m", Role::State, {a, b}});
  const Node labels = graph.add_tensor({"labels", Role::Labels, {row, a}});
  const TensorValues values{{m->tensor, {0.3, -1, 2, 0.5, 1.5, -0.7, 0.2, 0.9, -1.1}},
                            {labels->tensor, {0, 0, 1, 1, 0, 0}}};
  const Node transposed =
      rename(rename(rename(m, a, graph.spare_axis(a, {})), b, a), graph.spare_axis(a, {}), b);
  const std::vector<Node> inners{sum({a}, m),     lookup(m, labels),
                                 rename(m, b, a), m * transposed,
                                 sum({row}, m),   where(less(m, graph.constant(0)), m, log(m))};
  for (const Node inner : inners) {
    const Node objective = sum(inner->axes, apply(Op::Sin, {inner}));
    check_curvature(objective, {m}, values);
    const std::vector<double> slopes = interpret(differentiate(objective, {m})[0], {a, b}, values);
    for (std::size_t i = 0; i < slopes.size(); ++i) {
      TensorValues moved = values;
      moved[m->tensor][i] += 1e-7;
      CHECK(slopes[i] ==
            doctest::Approx((interpret_scalar(objective, moved) - interpret_scalar(objective, values)) / 1e-7)
                .epsilon(1e-5));
    }
  }
}

TEST_CASE("an inverse Cholesky factor has the curvature of finite differences") {
  Graph graph;
  const Axis a = graph.add_axis("a", 3);
  const Axis b = graph.copy_axis(a, "b");
  const Node x = graph.add_tensor({"x", Role::State, {a}});
  const Node factor = inverse_cholesky(exp(-pow(x - rename(x, a, b), 2)), a, b);
  check_curvature(sum({a, b}, apply(Op::Sin, {factor})), {x}, {{x->tensor, {0.3, -1, 1.4}}});
}

TEST_CASE("the unused branch of a where gives no gradient, even an infinite one") {
  Graph graph;
  const Axis axis = graph.add_axis("a", 3);
  const Node x = graph.add_tensor({"x", Role::State, {axis}});
  const Node objective = sum({axis}, where(less(graph.constant(0), x), x * log(sqrt(x)), 2 * x));
  CHECK(interpret(differentiate(objective, {x})[0], {axis}, {{x->tensor, {-1, 0, 1}}}) ==
        std::vector{2.0, 2.0, 0.5});
}

TEST_CASE("simplifying cancels inverses and keeps what could be NaN") {
  Graph graph;
  const Node x = graph.add_tensor({"x", Role::State});
  const Node y = graph.add_tensor({"y", Role::Data, {}, -1, Sign::NonNegative});
  CHECK(simplify(log(exp(x))) == x);
  CHECK(simplify(apply(Op::Logit, {sigmoid(x)})) == x);
  CHECK(simplify(log(1 - sigmoid(x))) == -softplus(x));
  CHECK(simplify(apply(Op::Lgamma, {exp(x) + y}) - apply(Op::Lgamma, {exp(x)})) ==
        apply(Op::LogRising, {exp(x), y}));
  CHECK(interpret_scalar(simplify(sqrt(pow(x, 2))), {{x->tensor, {-3}}}) == 3);
  CHECK(std::isnan(interpret_scalar(simplify(0 * log(x)), {{x->tensor, {-3}}})));
}

TEST_CASE("Philox gives its authors' known answers") {
  kernel::Builder builder(4);
  const std::array<std::uint32_t, 4> counter{0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344};
  std::array<kernel::Value, 4> words;
  for (std::size_t i = 0; i < words.size(); ++i) words[i] = builder.integer(counter[i]);
  words = kernel::philox(words, builder.index(0x299f31d0a4093822));
  for (int i = 0; i < 4; ++i)
    builder.effect(kernel::Code::StoreFirst, kernel::Type::None, {builder.index(i), from_bits(words[i])});
  kernel::Kernel kernel;
  builder.finish(kernel);
  std::array<float, 4> results{};
  compile_kernels({kernel}, 4).functions[0](nullptr, results.data(), 0);
  CHECK(std::bit_cast<std::array<std::uint32_t, 4>>(results) ==
        std::array<std::uint32_t, 4>{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1});
}

TEST_CASE("draws are Normal, independent, and the same at every width") {
  std::vector<float> draws = draw(host_target().lanes, 1, 2, 3);
  const double error = 4.5 / std::sqrt(static_cast<double>(draws.size()));
  for (const int lanes : available_lanes()) {
    CHECK(std::ranges::equal(draw(lanes, 1, 2, 3), draws,
                             [](float a, float b) { return std::abs(a - b) < 1e-4; }));
  }
  for (const std::size_t lag : {1, 101, 16 * 101, 32 * 101, 64 * 101})
    CHECK(std::abs(mean_product(draws, draws, lag)) < error);
  // Runs come in pairs that mirror each other.
  CHECK(mean_product(draw(4, 1, 2, 3), draw(4, 1, 3, 3)) ==
        -mean_product(draw(4, 1, 2, 3), draw(4, 1, 2, 3)));
  for (const auto& other :
       {draw(4, 2, 2, 3), draw(4, (1ULL << 32U) + 1, 2, 3), draw(4, 1, 4, 3), draw(4, 1, 2, 4)}) {
    CHECK(std::abs(mean_product(draws, other)) < error);
  }
  std::ranges::sort(draws);
  double distance = 0;
  for (std::size_t i = 0; i < draws.size(); ++i) {
    distance = std::max(distance, std::abs(0.5 * std::erfc(-draws[i] / std::sqrt(2)) -
                                           static_cast<double>(i) / static_cast<double>(draws.size())));
  }
  CHECK(distance < error / 2.5);
}

}  // namespace
}  // namespace famc

// Running sums, lags and maxima: their values, derivatives, kernels and expectations.

#include <doctest/doctest.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "compiler/algebra/simplify.hpp"
#include "compiler/graph/differentiate.hpp"
#include "compiler/graph/interpreter.hpp"
#include "runtime/engine/device/programs.hpp"

namespace famc {
namespace {

/// An array with `others` beside the axis that is walked, in a random order and in three groups.
struct Walked {
  Walked(unsigned seed, int length, const std::vector<int>& others) : random(seed) {
    axes = {graph.add_axis("along", length)};
    for (const int size : others) axes.push_back(graph.add_axis("other", size));
    const Axis groups = graph.add_axis("group", 3);
    x = graph.add_tensor({"x", Role::State, axes});
    route = {axes[0], graph.add_tensor({"order", Role::State, {axes[0]}}),
             graph.add_tensor({"labels", Role::State, {axes[0], groups}})};
    values[x->tensor].resize(static_cast<std::size_t>(graph.volume(x->axes)));
    for (double& entry : values[x->tensor]) entry = std::normal_distribution<float>()(random);
    std::vector<double>& order = values[route.order->tensor];
    order.resize(length);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::shuffle(order, random);
    std::vector<double>& labels = values[route.labels->tensor];
    labels.resize(3 * order.size());
    for (int row = 0; row < length; ++row) labels[(3 * row) + (random() % 3)] = 1;
  }

  std::vector<Node> walks() {
    const Axes along{axes[0]};
    return {cumsum(x, {axes[0]}),
            cumsum(x, route),
            lag(x, {axes[0]}),
            lag(x, route),
            lag(graph.constant(1), route) * x,
            largest(along, x),
            largest(x->axes, x),
            log_sum_exp(along, 300 * x, graph.constant(1)) / 300};
  }

  Graph graph;
  std::mt19937 random;
  std::vector<Axis> axes;
  Node x;
  Route route;
  TensorValues values;
};

TEST_CASE("a walk follows its order, and starts again in each group") {
  Walked at(0, 5, {});
  at.values[at.x->tensor] = {1, 20, 300, 4000, 50000};
  at.values[at.route.order->tensor] = {3, 0, 4, 2, 1};
  at.values[at.route.labels->tensor] = {1, 0, 0, 0, 1, 0, 1, 0, 0, 1, 0, 0, 0, 1, 0};
  const auto values_of = [&](Node node) { return interpret(node, at.axes, at.values); };
  using Values = std::vector<double>;
  CHECK(values_of(cumsum(at.x, {at.axes[0]})) == Values{1, 21, 321, 4321, 54321});
  CHECK(values_of(lag(at.x, {at.axes[0]})) == Values{0, 1, 20, 300, 4000});
  CHECK(values_of(cumsum(at.x, at.route)) == Values{4001, 50020, 4301, 4000, 50000});
  CHECK(values_of(lag(at.x, at.route)) == Values{4000, 50000, 1, 0, 0});
  CHECK(interpret_scalar(largest({at.axes[0]}, -at.x), at.values) == -1);
  CHECK(interpret_scalar(simplify(log(sum({at.axes[0]}, exp(at.x)))), at.values) == 50000);
}

TEST_CASE("walks have the first two derivatives of finite differences") {
  Walked at(1, 7, {2});
  const Node direction = 2 + apply(Op::Sin, {at.x});
  const auto moved = [&](Node value, double length) {
    TensorValues values = at.values;
    for (double& entry : values[at.x->tensor]) entry += length * (2 + std::sin(entry));
    return interpret(value, at.axes, values);
  };
  for (const Node walk : at.walks()) {
    const Node objective = sum(walk->axes, apply(Op::Sin, {walk}));
    const Node gradient = differentiate(objective, {at.x})[0];
    const Node slope = sum(at.x->axes, gradient * direction);
    for (const auto& [value, change] :
         {std::pair(objective, slope), {gradient, tangents({gradient}, {{at.x, direction}})[0]}}) {
      const std::vector<double> above = moved(value, 1e-7);
      const std::vector<double> below = moved(value, -1e-7);
      const std::vector<double> ours = moved(change, 0);
      for (std::size_t i = 0; i < ours.size(); ++i)
        CHECK(ours[i] == doctest::Approx((above[i] - below[i]) / 2e-7).epsilon(1e-4));
    }
  }
}

TEST_CASE("compiled walks and their gradients match the interpreter, whichever axis is the longest") {
  const std::vector<std::pair<int, std::vector<int>>> shapes = {
      {1, {}}, {203, {}}, {203, {19}}, {5, {3001}}, {21, {3, 37}}};
  for (unsigned seed = 0; const auto& [length, others] : shapes) {
    Walked at(++seed, length, others);
    Outputs outputs;
    for (const Node walk : at.walks()) {
      for (const Node value : {walk, differentiate(sum(walk->axes, pow(walk, 2)), {at.x})[0]})
        outputs.push_back({at.graph.add_tensor({"result", Role::Data, value->axes.list()}), value});
    }
    const std::map<int, HostTensor> no_data;
    Device device(at.graph, no_data);
    const int lanes = std::min(host_target().lanes, 16 >> (seed % 3));
    const Executable program =
        load_with_setup(device, lower_with_setup(at.graph, {{outputs}}, target_with(lanes)))[0];
    for (const auto& [tensor, values] : at.values)
      device.upload(at.graph.leaf(tensor), std::vector<float>(values.begin(), values.end()));
    device.run(program);
    for (const auto& [target, value] : outputs) {
      const std::vector<float> ours = device.download(target);
      const std::vector<double> exact = interpret(value, value->axes.list(), at.values);
      double error = 0;
      double size = 1e-9;
      for (std::size_t i = 0; i < exact.size(); ++i) {
        error += std::pow(ours[i] - exact[i], 2);
        size += exact[i] * exact[i];
      }
      INFO("length ", length, ", output ", target->tensor);
      CHECK(std::sqrt(error / size) < 1e-4);
    }
  }
}

}  // namespace
}  // namespace famc

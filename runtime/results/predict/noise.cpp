#include "runtime/results/predict/noise.hpp"

#include <array>
#include <utility>

#include "compiler/graph/interpreter.hpp"
#include "runtime/system/keys.hpp"

namespace famc {
namespace {

/// Costs nothing to start, so each entry has its own, and one entry's draw never shifts another's.
struct KeyedEngine {
  using result_type = std::uint64_t;  // NOLINT(readability-identifier-naming)
  static constexpr result_type min() { return 0; }
  static constexpr result_type max() { return ~result_type{0}; }
  result_type operator()() { return mix_keys(key, count++); }

  std::uint64_t key = 0;
  std::uint64_t count = 0;
};

std::vector<double> draw_table(Node leaf, Noise::Kind kind, const std::vector<Node>& arguments,
                               const TensorValues& values, std::uint64_t key) {
  std::vector<double> drawn(static_cast<std::size_t>(leaf.graph().volume(leaf->axes)));
  std::array tables{drawn, drawn};
  for (std::size_t i = 0; i < arguments.size(); ++i)
    tables[i] = interpret(arguments[i], tensor_of(leaf).axes, values);
  for (std::size_t at = 0; at < drawn.size(); ++at) {
    KeyedEngine engine{mix_keys(key, at)};
    drawn[at] = draw_noise(kind, tables[0][at], tables[1][at], engine);
  }
  return drawn;
}

}  // namespace

std::vector<Node> nodes_of_draw(const Generative& generative, Node root) {
  std::vector<Node> roots{root};
  for (std::size_t next = 0; next < roots.size(); ++next) {
    for (const Node node : reachable({roots[next]})) {
      if (node->op != Op::Leaf || !node->has(Role::Noise)) continue;
      for (const Node argument : generative.noises.at(node).arguments) {
        if (std::ranges::count(roots, argument) == 0) roots.push_back(argument);
      }
    }
  }
  return reachable(roots);
}

std::vector<float> draw_jointly(const Generative& generative, Node root, const std::vector<Axis>& axes,
                                Node past, std::uint64_t key,
                                const std::function<std::vector<float>(Node)>& value_of) {
  Graph& graph = root.graph();
  const std::vector<Node> nodes = nodes_of_draw(generative, root);
  const auto lags_past = [&](Node node) { return node->op == Op::Lag && reads(node, past); };
  const bool recurs = std::ranges::any_of(nodes, lags_past);
  const auto is_open = [&](Node node) { return node->has(Role::Noise) || (recurs && reads(node, past)); };
  TensorValues values;
  std::map<Node, Node> known;
  const std::function<Node(Node)> tabulated = [&](Node node) {
    if (known.contains(node)) return known.at(node);
    if (node->op == Op::Constant) return node;
    if (!is_open(node)) {
      const std::vector<float> table = value_of(node);
      const Node leaf = graph.add_tensor({"known", Role::Data, node->axes.list()});
      values[leaf->tensor].assign(table.begin(), table.end());
      return known[node] = leaf;
    }
    std::vector<Node> operands = node->operands;
    for (Node& operand : operands) operand = tabulated(operand);
    return known[node] = rebuild(node, operands);
  };

  std::vector<double> drawn(static_cast<std::size_t>(graph.volume(Axes(axes))), 1);
  // Each round settles at least one more entry.
  for (std::size_t round = 0; round <= drawn.size(); ++round) {
    if (recurs) values[past->tensor] = drawn;
    for (const Node node : nodes) {
      if (node->op != Op::Leaf || !node->has(Role::Noise)) continue;
      std::vector<Node> arguments = generative.noises.at(node).arguments;
      if (round > 0 && std::ranges::none_of(arguments, is_open)) continue;
      for (Node& argument : arguments) argument = tabulated(argument);
      values[node->tensor] =
          draw_table(node, generative.noises.at(node).kind, arguments, values, mix_keys(key, node->tensor));
    }
    const std::vector<double> earlier = std::exchange(drawn, interpret(tabulated(root), axes, values));
    const auto is_settled = [](double a, double b) {
      return a == b || std::abs(a - b) < 1e-9 * std::abs(a) || (std::isnan(a) && std::isnan(b));
    };
    if (!recurs || std::ranges::equal(drawn, earlier, is_settled)) break;
  }
  return {drawn.begin(), drawn.end()};
}

}  // namespace famc

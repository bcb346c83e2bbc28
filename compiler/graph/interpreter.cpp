#include "compiler/graph/interpreter.hpp"

#include <array>
#include <cmath>
#include <numbers>
#include <numeric>
#include <utility>

#include "compiler/error.hpp"

namespace famc {
namespace {

/// `std::lgamma` writes a global, which two threads would race for.
double log_gamma(double x) {
  int sign = 0;
  return lgamma_r(x, &sign);
}

double digamma(double x) {
  if (!(x > 0)) return NAN;
  double shift = 0;
  while (x < 16) {
    shift += 1 / x;
    x += 1;
  }
  const double t = 1 / (x * x);
  return std::log(x) - 0.5 / x -
         t * (1.0 / 12 - t * (1.0 / 120 - t * (1.0 / 252 - t * (1.0 / 240 - t / 132)))) - shift;
}

double softplus_of(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }

/// Beyond this, the leading terms of Stirling's series are exact in float64 and the plain differences are
/// not.
constexpr double stirling_start = 1e4;

double log_rising(double a, double b) {
  if (b == 0) return 0;
  if (std::min(a, a + b) < stirling_start) return log_gamma(a + b) - log_gamma(a);
  return (a - 0.5) * std::log1p(b / a) + b * (std::log(a + b) - 1) - b / (12 * a * (a + b));
}

double digamma_rising(double a, double b) {
  if (b == 0) return 0;
  if (std::min(a, a + b) < stirling_start) return digamma(a + b) - digamma(a);
  return std::log1p(b / a) + b / (2 * a * (a + b)) + b * (2 * a + b) / (12 * a * a * (a + b) * (a + b));
}

double log_normal_cdf(double x) {
  if (x > 0) return std::log1p(-0.5 * std::erfc(x / std::numbers::sqrt2));
  if (x > -35) return std::log(0.5 * std::erfc(-x / std::numbers::sqrt2));
  const double t = 1 / (x * x);
  return -0.5 * (x * x + std::log(2 * std::numbers::pi * x * x)) + std::log1p(-t * (1 - 3 * t * (1 - 5 * t)));
}

/// Entries, and the axes that they are row-major over.
struct Table {
  std::vector<Axis> axes;
  std::vector<double> entries;
};

/// For each point of `space`, in row-major order, its position in a table laid out over `layout`.
std::vector<std::int64_t> positions(const Graph& graph, const std::vector<Axis>& space,
                                    const std::vector<Axis>& layout) {
  std::vector<std::int64_t> found{0};
  for (const Axis axis : space) {
    std::int64_t stride = 0;
    for (const Axis stored : layout) stride = stride * graph.size(stored) + (stored == axis ? 1 : 0);
    std::vector<std::int64_t> longer;
    longer.reserve(found.size() * graph.size(axis));
    for (const std::int64_t base : found) {
      for (std::int64_t i = 0; i < graph.size(axis); ++i) longer.push_back(base + i * stride);
    }
    found = std::move(longer);
  }
  return found;
}

std::vector<double> spread(const Graph& graph, const Table& table, const std::vector<Axis>& space) {
  if (table.axes == space) return table.entries;
  std::vector<double> entries;
  for (const std::int64_t position : positions(graph, space, table.axes))
    entries.push_back(table.entries[position]);
  return entries;
}

/// Row by row: the factor's row from the rows above it, then the inverse's by forward substitution.
void invert_cholesky(std::span<double> matrix, std::size_t size) {
  std::vector<double> factor(matrix.size());
  for (std::size_t i = 0; i < size; ++i) {
    for (std::size_t j = 0; j <= i; ++j) {
      double rest = matrix[i * size + j];
      for (std::size_t k = 0; k < j; ++k) rest -= factor[i * size + k] * factor[j * size + k];
      factor[i * size + j] = i == j ? std::sqrt(rest) : rest / factor[j * size + j];
    }
    for (std::size_t j = 0; j < size; ++j) {
      double rest = i == j ? 1 : 0;
      for (std::size_t k = 0; k < i; ++k) rest -= factor[i * size + k] * matrix[k * size + j];
      matrix[i * size + j] = rest / factor[i * size + i];
    }
  }
}

Table walk(Node node, const std::vector<const Table*>& operands) {
  const Graph& graph = node.graph();
  Table result{(node->axes - Axes{node->from}).list(), {}};
  std::vector<Axis> space = result.axes;
  space.push_back(node->from);
  std::vector<double> entries = spread(graph, *operands[0], space);
  const std::int64_t length = graph.size(node->from);
  if (node->op == Op::Largest) {
    for (auto line = entries.begin(); line != entries.end(); line += length)
      result.entries.push_back(std::accumulate(line, line + length, *line, [](double a, double b) {
        return evaluate_entry(Op::Max, std::array{a, b});
      }));
    return result;
  }
  std::vector<double> order = spread(graph, *operands[1], {node->from});
  if (node->value < 0) std::ranges::reverse(order);
  const std::vector<double> groups = spread(graph, *operands[2], {node->from});
  for (auto line = entries.begin(); line != entries.end(); line += length) {
    std::map<double, double> carried;
    for (const double next : order) {
      const auto at = static_cast<std::int64_t>(next);
      double& carry = carried[groups[at]];
      line[at] = node->op == Op::Lag ? std::exchange(carry, line[at]) : carry += line[at];
    }
  }
  return {space, entries};
}

Table evaluate(Node node, const std::vector<const Table*>& operands, const TensorValues& values) {
  const Graph& graph = node.graph();
  const std::vector<Axis>& axes = node->axes.list();
  Table result{axes, std::vector<double>(static_cast<std::size_t>(graph.volume(node->axes)))};
  switch (node->op) {
    case Op::Constant: return {{}, {node->value}};
    case Op::Size: return {{}, {static_cast<double>(graph.size(node->from))}};
    case Op::Leaf: return {tensor_of(node).axes, values.at(node->tensor)};
    case Op::Damp: return *operands[0];
    case Op::Cumsum:
    case Op::Lag:
    case Op::Largest: return walk(node, operands);
    case Op::Position:
      for (std::size_t i = 0; i < result.entries.size(); ++i) result.entries[i] = static_cast<double>(i);
      return result;
    case Op::Rename: {
      Table renamed = *operands[0];
      std::ranges::replace(renamed.axes, node->from, node->to);
      return renamed;
    }
    case Op::InverseCholesky: {
      result.axes = (node->axes - Axes{node->from, node->to}).list();
      result.axes.insert(result.axes.end(), {node->from, node->to});
      result.entries = spread(graph, *operands[0], result.axes);
      const auto size = static_cast<std::size_t>(graph.size(node->from));
      for (std::size_t first = 0; first < result.entries.size(); first += size * size) {
        invert_cholesky(std::span(result.entries).subspan(first, size * size), size);
      }
      return result;
    }
    case Op::Sum:
    case Op::Lookup: {
      const std::vector<Axis> space = (node[0]->axes | node->axes).list();
      const std::vector<double> terms = spread(graph, *operands[0], space);
      const std::vector<double> chosen =
          node->op == Op::Lookup ? spread(graph, *operands[1], space) : std::vector<double>();
      const std::vector<std::int64_t> targets = positions(graph, space, axes);
      for (std::size_t i = 0; i < terms.size(); ++i) {
        if (chosen.empty() || chosen[i] != 0) result.entries[targets[i]] += terms[i];
      }
      return result;
    }
    default: {
      std::vector<std::vector<double>> columns;
      columns.reserve(operands.size());
      for (const Table* operand : operands) columns.push_back(spread(graph, *operand, axes));
      std::array<double, 3> arguments{};
      for (std::size_t i = 0; i < result.entries.size(); ++i) {
        for (std::size_t j = 0; j < columns.size(); ++j) arguments[j] = columns[j][i];
        result.entries[i] = evaluate_entry(node->op, arguments, node->value);
      }
      return result;
    }
  }
}

}  // namespace

double evaluate_entry(Op op, std::span<const double> operands, double exponent) {
  const double a = operands[0];
  const double b = operands.size() > 1 ? operands[1] : 0;
  switch (op) {
    case Op::Add: return a + b;
    case Op::Mul: return a * b;
    case Op::Pow: return std::pow(a, exponent);
    case Op::Min: return std::isnan(b) ? b : std::min(a, b);
    case Op::Max: return std::isnan(b) ? b : std::max(a, b);
    case Op::Less: return a < b ? 1 : 0;
    case Op::LessEqual: return a <= b ? 1 : 0;
    case Op::Equal: return a == b ? 1 : 0;
    case Op::NotEqual: return a != b ? 1 : 0;
    case Op::Where: return a != 0 ? b : operands[2];
    case Op::Exp: return std::exp(a);
    case Op::Expm1: return std::expm1(a);
    case Op::Log: return std::log(a);
    case Op::Log1p: return std::log1p(a);
    case Op::Abs: return std::abs(a);
    case Op::Sin: return std::sin(a);
    case Op::Cos: return std::cos(a);
    case Op::Tanh: return std::tanh(a);
    case Op::Sigmoid: return std::exp(-softplus_of(-a));
    case Op::Logit: return std::log(a) - std::log1p(-a);
    case Op::Softplus: return softplus_of(a);
    case Op::LogAddExp: return std::max(a, b) + (a == b ? std::numbers::ln2 : softplus_of(-std::abs(a - b)));
    case Op::NormalCdf: return 0.5 * std::erfc(-a / std::numbers::sqrt2);
    case Op::LogNormalCdf: return log_normal_cdf(a);
    case Op::Lgamma: return a < 0 ? NAN : log_gamma(a);
    case Op::Digamma: return digamma(a);
    case Op::LogRising: return log_rising(a, b);
    case Op::DigammaRising: return digamma_rising(a, b);
    default: throw InternalError("not an elementwise operation");
  }
}

std::vector<double> interpret(Node node, const std::vector<Axis>& order, const TensorValues& values) {
  require(Axes(order).covers(node->axes), "the order lacks one of the node's axes");
  std::map<Node, Table> tables;
  for (const Node next : reachable({node})) {
    std::vector<const Table*> operands;
    for (const Node operand : next->operands) operands.push_back(&tables.at(operand));
    tables[next] = evaluate(next, operands, values);
  }
  return spread(node.graph(), tables.at(node), order);
}

double interpret_scalar(Node node, const TensorValues& values) { return interpret(node, {}, values)[0]; }

}  // namespace famc

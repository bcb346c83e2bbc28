#include "compiler/graph/facts.hpp"

#include <cmath>

#include "compiler/graph/interpreter.hpp"

namespace famc {
namespace {

Sign sign_of_power(Sign base, double exponent) {
  if (base != Sign::Any) return base;
  const bool odd = std::abs(std::fmod(exponent, 2)) == 1;
  return odd ? Sign::Any : Sign::NonNegative;
}

Sign infer_sign(const NodeData& node) {
  const auto sign = [&](std::size_t operand) { return node.operands[operand]->sign; };
  switch (node.op) {
    case Op::Constant:
      if (node.value == 0) return Sign::NonNegative;
      return node.value > 0 ? Sign::Positive : Sign::Any;
    case Op::Leaf: {
      const Tensor& tensor = node.graph->tensors[node.tensor];
      const bool indicator =
          tensor.role == Role::Gate || tensor.role == Role::Seen || tensor.role == Role::Labels;
      return indicator ? Sign::NonNegative : tensor.sign;
    }
    case Op::Size:
    case Op::Exp:
    case Op::Sigmoid:
    case Op::Softplus: return Sign::Positive;
    case Op::Position:
    case Op::Less:
    case Op::LessEqual:
    case Op::Equal:
    case Op::NotEqual:
    case Op::NormalCdf: return Sign::NonNegative;
    case Op::Abs: return std::max(sign(0), Sign::NonNegative);
    case Op::Add: return std::min(sign(0), sign(1)) == Sign::Any ? Sign::Any : std::max(sign(0), sign(1));
    case Op::Mul:
    case Op::Min: return std::min(sign(0), sign(1));
    case Op::Max: return std::max(sign(0), sign(1));
    case Op::Where: return std::min(sign(1), sign(2));
    case Op::Lag: return std::min(sign(0), Sign::NonNegative);
    case Op::Pow: return sign_of_power(sign(0), node.value);
    case Op::Expm1:
    case Op::Log1p:
    case Op::Tanh:
    case Op::Sum:
    case Op::Lookup:
    case Op::Rename:
    case Op::Cumsum:
    case Op::Largest:
    case Op::Damp: return sign(0);
    default: return Sign::Any;
  }
}

bool has_a_singularity(const NodeData& node) {
  switch (node.op) {
    case Op::Constant: return !std::isfinite(node.value);
    case Op::Log:
    case Op::Lgamma:
    case Op::Digamma:
    case Op::LogRising:
    case Op::DigammaRising: return node.operands[0]->sign != Sign::Positive;
    case Op::Log1p: return node.operands[0]->sign == Sign::Any;
    case Op::Logit: return true;
    case Op::Pow:
      if (node.value < 0) return node.operands[0]->sign != Sign::Positive;
      return node.value != std::floor(node.value) && node.operands[0]->sign == Sign::Any;
    default: return false;
  }
}

void infer_pattern(NodeData& node) {
  const auto follow = [&](Node operand) {
    node.pattern = operand->pattern;
    node.background = operand->background;
  };
  const std::vector<Node>& operands = node.operands;
  if (node.op == Op::Leaf && node.graph->tensors[node.tensor].sparse) node.pattern = node.tensor;
  if (node.op == Op::Damp) follow(operands[0]);
  if (!is_elementwise(node.op)) return;

  const auto first = std::ranges::find_if(operands, [](Node operand) { return operand->pattern >= 0; });
  if (first == operands.end()) return;
  const int pattern = (*first)->pattern;
  const auto known = [&](Node operand) { return operand->op == Op::Constant || operand->pattern == pattern; };
  const auto background = [](Node operand) {
    return operand->op == Op::Constant ? operand->value : operand->background;
  };

  if (std::ranges::all_of(operands, known)) {
    std::vector<double> values;
    std::ranges::transform(operands, std::back_inserter(values), background);
    node.pattern = pattern;
    node.background = evaluate_entry(node.op, values, node.value);
  } else if (node.op == Op::Mul) {
    for (const Node operand : operands) {
      if (operand->vanishes()) follow(operand);
    }
  } else if (node.op == Op::Where && known(operands[0])) {
    const Node branch = operands[background(operands[0]) != 0 ? 1 : 2];
    if (known(branch)) {
      node.pattern = pattern;
      node.background = background(branch);
    }
  } else if ((node.op == Op::LogRising || node.op == Op::DigammaRising) && operands[1]->vanishes()) {
    follow(operands[1]);
  }
}

}  // namespace

void infer_facts(NodeData& node) {
  if (node.op == Op::Leaf) node.roles = 1U << static_cast<unsigned>(node.graph->tensors[node.tensor].role);
  node.partial = has_a_singularity(node);
  for (const Node operand : node.operands) {
    node.roles |= operand->roles;
    node.partial = node.partial || operand->partial;
  }
  node.sign = infer_sign(node);
  infer_pattern(node);
}

}  // namespace famc

#include "runtime/infer/starts/sides.hpp"

#include <algorithm>
#include <cmath>

namespace famc {
namespace {

float invert(Link link, float value) {
  switch (link) {
    case Link::Identity:
    case Link::Rectifier: return value;
    case Link::Exp: return std::log(value);
    case Link::Softplus: return value + std::log(-std::expm1(-value));
    case Link::Sigmoid: return -std::log((1 / std::min(value, 0.9F)) - 1);
  }
  return value;
}

std::int64_t place(const Handle& handle, const Matrix& shape, std::int64_t row, std::int64_t factor) {
  return handle.factor_first ? (factor * shape.rows) + row : (row * shape.columns) + factor;
}

}  // namespace

std::optional<Handle> find_handle(const Model& model, const Side& side, Axis factor) {
  const std::vector<Node> nodes = reachable({side.value});
  std::optional<Handle> best;
  for (const int index : side.variables) {
    const Variable& variable = model.variables[index];
    if (variable.init || Axes(variable.axes) != Axes{side.axis, factor}) continue;
    for (const Node node : nodes) {
      const std::optional<Link> link = link_of(node, variable.base);
      if (!link || (best && best->link <= *link)) continue;
      if (const Node coefficient = linear_coefficient(side.value, node)) {
        best = Handle{index, *link, coefficient, variable.axes.front() == factor};
      }
    }
  }
  return best;
}

void set_values(const Handle& handle, const Matrix& values, Posterior& posterior) {
  std::vector<float>& location = posterior[handle.variable][Location];
  for (std::int64_t row = 0; row < values.rows; ++row) {
    for (std::int64_t k = 0; k < values.columns; ++k) {
      const float base = invert(handle.link, values[row][k]);
      if (std::isfinite(base)) location[place(handle, values, row, k)] = base;
    }
  }
}

void add_evidence(const Handle& handle, const Matrix& evidence, Posterior& posterior) {
  // A gate that starts further out takes many steps to change its mind.
  constexpr float most_decided = 3;
  std::vector<float>& logits = posterior[handle.variable][GateLogit];
  for (std::int64_t row = 0; row < evidence.rows; ++row) {
    for (std::int64_t k = 0; k < evidence.columns; ++k) {
      float& logit = logits[place(handle, evidence, row, k)];
      logit =
          std::clamp(logit + evidence[row][k], std::min(logit, -most_decided), std::max(logit, most_decided));
    }
  }
}

}  // namespace famc

#include "runtime/infer/observed_checks.hpp"

#include <fmt/format.h>

#include <cmath>
#include <numbers>

#include "compiler/error.hpp"
#include "runtime/engine/summaries/evaluate.hpp"

namespace famc {
namespace {

/// 1 where `x` is inside the support, and what that is in words. Every comparison with NaN gives 0.
std::pair<Node, const char*> inside(Node x, Support support) {
  Graph& graph = x.graph();
  const Node zero = graph.constant(0);
  const Node finite = less(abs(x), graph.constant(INFINITY));
  switch (support) {
    case Support::Positive: return {finite * apply(Op::LessEqual, {zero, x}), "a positive number"};
    case Support::Unit: return {apply(Op::LessEqual, {abs(x - 0.5), graph.constant(0.5)}), "between 0 and 1"};
    case Support::Binary: return {apply(Op::Equal, {x * (1 - x), zero}), "0 or 1"};
    case Support::Count: {
      // The margin grows with the count, as the rounding of the sine's argument does.
      const Node whole = less(abs(apply(Op::Sin, {std::numbers::pi * min(x, 1e5)})), 1e-3 + 1e-6 * x);
      return {finite * whole * apply(Op::LessEqual, {zero, x}), "a count"};
    }
    default: return {finite, "a finite number"};
  }
}

}  // namespace

void check_observed_values(Model& model, const Dataset& data) {
  for (const Observation& observation : model.observations) {
    if (std::ranges::any_of(model.inputs, [&](const Input& input) { return input.name == observation.name; }))
      continue;
    const auto [valid, wanted] = inside(observation.value, observation.support);
    const float count =
        evaluate(model, data, {}, {{sum(Axes(observation.axes), observation.seen * (1 - valid)), {}}})[0][0];
    if (count > 0) {
      throw UserError(fmt::format("{}: each entry of '{}' must be {}, but {:.0f} of them {} not",
                                  observation.place, observation.name, wanted, count,
                                  count > 1 ? "are" : "is"));
    }
  }
}

}  // namespace famc

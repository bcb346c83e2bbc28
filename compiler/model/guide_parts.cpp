#include "compiler/model/guide_parts.hpp"

#include <cmath>

namespace famc {

std::vector<Part> parts_of(const Variable& variable) {
  switch (variable.guide) {
    case Guide::Point: return {Location};
    case Guide::Normal: return {Location, LogScale};
    case Guide::SpikeSlab: return {Location, LogScale, GateLogit};
  }
  return {};
}

std::vector<Axis> axes_of(const Variable& variable, Part /*part*/) { return variable.axes; }

std::pair<double, double> range_of(const Variable& variable, Part part) {
  // A LogNormal's second moment overflows at a scale of 6.7.
  if (part == LogScale) return {-40, variable.support == Support::Positive ? std::log(5.5) : 40};
  return part == GateLogit ? std::pair(-16.0, 16.0) : std::pair(-HUGE_VAL, HUGE_VAL);
}

double guide_entries(const Model& model, const Axes& along) {
  double entries = 0;
  for (const Variable& variable : model.variables) {
    for (const Part part : parts_of(variable)) {
      const Axes axes(axes_of(variable, part));
      if (axes.covers(along)) entries += model.graph->volume(axes - along);
    }
  }
  return entries;
}

const char* transform_name(const Variable& variable) {
  return variable.support == Support::Positive ? "exp"
         : variable.support == Support::Unit   ? "sigmoid"
                                               : "identity";
}

Node log_jacobian(const Variable& variable) {
  if (variable.support == Support::Positive) return variable.base;
  if (variable.support == Support::Unit) return -softplus(variable.base) - softplus(-variable.base);
  return variable.base.graph().constant(0);
}

}  // namespace famc

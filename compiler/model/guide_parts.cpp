#include "compiler/model/guide_parts.hpp"

#include <cmath>

namespace famc {

std::vector<Part> parts_of(const Variable& variable) {
  if (variable.joint != no_axis) return {Location, LogScale, Mixing};
  switch (variable.guide) {
    case Guide::Point: return {Location};
    case Guide::Normal: return {Location, LogScale};
    case Guide::SpikeSlab: return {Location, LogScale, GateLogit};
  }
  return {};
}

std::vector<Axis> axes_of(const Variable& variable, Part part) {
  return part == Mixing ? std::vector{variable.joint, variable.mixed} : variable.axes;
}

std::pair<double, double> range_of(const Variable& variable, Part part) {
  if (part == GateLogit) return {-16, 16};
  if (part != LogScale) return {-HUGE_VAL, HUGE_VAL};
  // A LogNormal's second moment overflows at a scale of 6.7.
  return {-40,
          std::min(std::log(variable.widest), variable.support == Support::Positive ? std::log(5.5) : 40)};
}

Node within_range(const Variable& variable, Part part, Node value) {
  const auto [least, most] = range_of(variable, part);
  return std::isinf(least) ? value : min(max(value, least), most);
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

bool can_be_joint(const Variable& variable) {
  return variable.guide == Guide::Normal && variable.support == Support::Real;
}

std::map<std::string, std::string> joint_guides(const Model& model) {
  std::map<std::string, std::string> joint;
  for (const Variable& variable : model.variables) {
    if (variable.joint != no_axis) joint[variable.name] = model.graph->axes[variable.joint].name;
  }
  return joint;
}

void set_joint_guides(Model& model, const std::map<std::string, std::string>& joint) {
  Graph& graph = *model.graph;
  for (Variable& variable : model.variables) {
    variable.joint = no_axis;
    if (!joint.contains(variable.name) || !can_be_joint(variable)) continue;
    for (const Axis axis : variable.axes) {
      if (graph.axes[axis].name == joint.at(variable.name)) variable.joint = axis;
    }
    if (variable.joint != no_axis && variable.mixed == no_axis)
      variable.mixed = graph.copy_axis(variable.joint, joint.at(variable.name) + "_mixed");
  }
}

const char* transform_name(const Variable& variable) {
  return variable.support == Support::Positive ? "exp"
         : variable.support == Support::Unit   ? "sigmoid"
                                               : "identity";
}

Node log_jacobian(const Variable& variable) {
  if (variable.support == Support::Real) return variable.base.graph().constant(0);
  const Node open = variable.support == Support::Positive
                        ? variable.base
                        : -softplus(variable.base) - softplus(-variable.base);
  return variable.gate ? variable.gate * open : open;
}

}  // namespace famc

#pragma once
// What a variable's guide is made of. The store, summaries, starts and updates all read this.

#include <array>

#include "compiler/model/model.hpp"

namespace famc {

/// Each part is an array of unconstrained numbers. A guide is on its variable's unconstrained scale.
enum Part : std::uint8_t {
  Location,
  LogScale,   ///< the sd is its `exp`; a point estimate has none
  GateLogit,  ///< the chance that a `SpikeSlab` is not zero is its `sigmoid`
  /// Of a joint guide: a matrix of determinant 1 that mixes independent Normals, whose sds are the scales.
  /// All the variable's rows share it.
  Mixing,
};
inline constexpr std::array part_names{"location", "log_scale", "gate_logit", "mixing"};

/// Something for each part, which is null or empty for those that a guide lacks.
template <class Value>
using ByPart = std::array<Value, part_names.size()>;

std::vector<Part> parts_of(const Variable& variable);
std::vector<Axis> axes_of(const Variable& variable, Part part);
/// What keeps the part's formulas finite in float32, and its sd within the model's cap.
std::pair<double, double> range_of(const Variable& variable, Part part);
Node within_range(const Variable& variable, Part part, Node value);
/// Of all the parts that have the axes `along`, for each position on them.
double guide_entries(const Model& model, const Axes& along = {});

bool can_be_joint(const Variable& variable);
/// Each latent that has one, by name, with the name of its axis.
std::map<std::string, std::string> joint_guides(const Model& model);
/// Gives those a joint guide, and no others.
void set_joint_guides(Model& model, const std::map<std::string, std::string>& joint);

// The map from the unconstrained scale to the variable's own.

const char* transform_name(const Variable& variable);
Node log_jacobian(const Variable& variable);

}  // namespace famc

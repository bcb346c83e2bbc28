#pragma once

// What the user's options do to the labels of an axis: rename them, and keep only some.

#include <span>
#include <string>
#include <vector>

#include "runtime/data/binding/bound.hpp"
#include "runtime/data/problem.hpp"

namespace famc {

/// The axes that an option names: one, or that of each view. It is a UserError if there is none.
std::vector<Axis> find_axes(const Model& model, const std::string& option_name, const std::string& name);

/// Those that the options ask for, and those of `problem.former_labels` on the axes that are `known`.
std::vector<Renaming> find_renamings(const Problem& problem, const Inputs& options,
                                     const std::vector<BoundInput>& inputs, const AxisLabels& known);

/// Renames the labels of the inputs that have the old names, once it is settled which side is which axis.
void rename(std::span<BoundInput> inputs, const std::vector<Renaming>& renamings, const Graph& graph);

/// What the labels of an axis were called before.
std::vector<std::string> former_labels(std::vector<std::string> labels, Axis axis,
                                       const std::vector<Renaming>& renamings);

/// Applies `options.keep`, whose columns may go by the old names or the new.
void keep_marked(std::vector<BoundInput>& inputs, AxisLabels& labels, const Model& model,
                 const Inputs& options, const std::vector<Renaming>& renamings);

/// Applies `options.most_variable`.
void keep_most_variable(std::vector<BoundInput>& inputs, AxisLabels& labels, const Model& model,
                        const Inputs& options);

}  // namespace famc

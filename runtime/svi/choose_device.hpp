#pragma once

#include "runtime/svi/training_plan.hpp"

namespace famc {

/// Fills in the plan's processor, and its programs for these lists of outputs. It needs the plan's update
/// and the cost of its step.
void lower_for_device(TrainingPlan& plan, Graph& graph, const std::vector<Outputs>& lists,
                      const FitOptions& options);

}  // namespace famc

#pragma once

#include "runtime/engine/objective/plan.hpp"

namespace famc {

/// Whether the options ask for a GPU, or leave the choice to famc, which finds one worth its while.
bool wants_gpu(const Plan& plan, const FitOptions& options);

/// Fills in the plan's processor and programs. If the GPU is too small and the caller `has_another_plan`,
/// that is left undone and the result is false.
bool lower_for_device(Plan& plan, const FitOptions& options, bool has_another_plan = false);

}  // namespace famc

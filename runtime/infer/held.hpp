#pragma once

#include "runtime/infer/fit.hpp"

namespace famc {

/// A fit of only those variables whose guides are empty in `held`. The others stay as they are there.
Fit fit_the_rest(Model& model, const Dataset& data, const FitOptions& options, const Posterior& held);

}  // namespace famc

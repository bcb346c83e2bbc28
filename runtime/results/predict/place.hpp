#pragma once

// A fitted model carried over to samples that it has not seen.

#include <functional>
#include <string>

#include "compiler/model/generative.hpp"
#include "runtime/data/problem.hpp"
#include "runtime/infer/fit.hpp"

namespace famc {

/// Fits afresh the variables whose indices `is_free` picks. All others keep their posterior.
Fit refit(const Model& model, const Dataset& data, const Posterior& posterior,
          const std::function<bool(int)>& is_free);

struct Placement {
  Problem problem;
  Fit fit;
  std::vector<std::string> strays;  ///< new samples that lie far from all of the fit's
};

/// Binds `options` as new labels of the axis called `along`, or else of the observed data's first axis, and
/// fits the variables on that axis. All others keep their posterior, and all that the model computes from the
/// training samples, such as means and inducing points, keeps its value. Unbound observed data are missing.
Placement place(const Problem& trained, const Posterior& posterior, const Inputs& options,
                const std::string& along);

}  // namespace famc

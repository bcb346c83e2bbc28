#pragma once

// The small files beside a saved fit.

#include <string>

#include "runtime/data/problem.hpp"
#include "runtime/infer/fit.hpp"
#include "runtime/results/analysis/factors.hpp"

namespace famc {

/// The times that a Fit does not hold.
struct Seconds {
  double read = 0;
  double analyse = 0;
  double write = 0;
};

std::string summary_json(const Problem& problem, const FitOptions& options, const Fit& fit,
                         const Seconds& seconds, const FactorSummary& factors);

/// A long table, with a line for each factor, view and group.
std::string variance_tsv(const FactorSummary& factors);

}  // namespace famc

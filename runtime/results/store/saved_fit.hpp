#pragma once

// One HDF5 file that holds a fit and all that it was made from. docs/saved-fits.md gives the layout.

#include <cstdint>
#include <filesystem>
#include <string>

#include "runtime/data/problem.hpp"
#include "runtime/infer/fit.hpp"

namespace famc {

/// Raise it whenever an older famc would misread the file, and add a stored fit to the tests.
inline constexpr int format_version = 1;

/// `arranged`, if given, is the posterior that readers see; the optimiser's is kept beside it.
void write_fit(const std::filesystem::path& path, const Problem& problem, const FitOptions& options,
               const Fit& fit, const Posterior* arranged = nullptr);

enum class Purpose : std::uint8_t {
  Results,  ///< the posterior as arranged, and no optimiser state
  Resume,   ///< the posterior and the state as the optimiser left them
};

struct SavedFit {
  std::string famc_version;
  Problem problem;  ///< without the reports on its inputs
  FitOptions options;
  Fit fit;
};

/// A file that is damaged, or is of a newer format, is a UserError. Large matrices are streamed from it.
SavedFit read_fit(const std::filesystem::path& path, Purpose purpose);

/// As in "max_steps".
const char* status_name(Status status);

}  // namespace famc

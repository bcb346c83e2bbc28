#pragma once

// One HDF5 file that holds a fit and all that it was made from. docs/saved-fits.md gives the layout.

#include <cstdint>
#include <filesystem>
#include <mutex>
#include <string>

#include "runtime/data/problem.hpp"
#include "runtime/infer/fit.hpp"
#include "runtime/results/analysis/factors.hpp"
#include "runtime/system/version.hpp"

namespace famc {

/// Raise it whenever an older famc would misread the file, and add a stored fit to the tests.
inline constexpr int format_version = 2;

/// The times that a Fit does not hold.
struct Seconds {
  double analyse = 0;
  double write = 0;
};

struct Response;

/// See `response_of`.
struct KeptResponse {
  std::mutex mutex;
  std::uint64_t seal = 0;
  std::shared_ptr<const Response> response;
};

struct Result {
  Problem problem;  ///< without the reports on its inputs, if it was read from a file
  FitOptions options;
  Fit fit;
  Posterior unsorted;     ///< as the optimiser left it, if the fit may go on and its factors have been sorted
  FactorSummary factors;  ///< empty if it was read from a file
  Seconds seconds;
  std::string famc_version = version();
  bool is_placed = false;  ///< it is of new samples, which were placed by another fit
  /// Of the model's options; see `resolve_options`.
  std::map<std::string, std::string> option_values = problem.model.options;
  std::filesystem::path file;             ///< where it is saved, if it is
  std::shared_ptr<const Result> trained;  ///< the fit that placed these samples, if one did
  std::shared_ptr<KeptResponse> response = std::make_shared<KeptResponse>();
};

/// Makes `fit` the result's, whose problem takes the sizes that its axes have grown to.
void adopt(Result& result, Fit fit);

/// Work on a result, in a graph of its own, so that the result stays as it is.
struct Query {
  explicit Query(const Result& result) : result(result), model(fork(result.problem.model)) {}

  const Result& result;
  Model model;
  const Dataset& data = result.problem.data;
  const Posterior& posterior = result.fit.posterior;
};

void write_fit(const std::filesystem::path& path, const Result& result);

enum class Purpose : std::uint8_t {
  Results,  ///< the posterior as arranged, and no optimiser state
  Resume,   ///< the posterior and the state as the optimiser left them
};

/// A file that is damaged, or is of a newer format, is a UserError. Large matrices are streamed from it.
Result read_fit(const std::filesystem::path& path, Purpose purpose);

/// As in "max_steps".
const char* status_name(Status status);

}  // namespace famc

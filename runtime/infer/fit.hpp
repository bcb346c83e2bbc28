#pragma once

#include <cmath>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "compiler/model/model.hpp"
#include "runtime/data/dataset.hpp"
#include "runtime/engine/device/posterior.hpp"
#include "runtime/engine/objective/options.hpp"

namespace famc {

/// A fit has `Stalled` if it gains no more, and yet cannot show that little is left.
enum class Status : std::uint8_t { Converged, MaxSteps, Diverged, Interrupted, Stalled };

/// Whether there is an answer to report, even if with a warning.
inline bool has_ended(Status status) { return status != Status::Diverged && status != Status::Interrupted; }

struct TracePoint {
  std::int64_t step = 0;
  double objective = 0;
  double rate = 0;
};

/// A fit as it stands, with all that is needed to continue it to the same bits.
struct Fit {
  Status status = Status::Interrupted;
  std::int64_t steps = 0;
  double elbo = 0;  ///< the plain bound; NaN in a checkpoint
  double elbo_se = 0;
  std::string failure;          ///< for `Diverged`: which term, in words
  double remaining_gain = NAN;  ///< in nats, as curvature last estimated it
  std::string unsettled;        ///< the variable that was then furthest from its optimum, if that was too far
  std::vector<std::int64_t> sizes;  ///< of the axes that may grow, in their order
  Posterior posterior;
  std::vector<TracePoint> trace;
  /// The optimiser's own state, which means nothing to other code. Keys are plain identifiers.
  std::map<std::string, std::vector<float>> state_arrays;
  std::map<std::string, double> state_numbers;
  std::vector<TracePoint> best_trace;  ///< of the best of the earlier starts, while there are more to come
  std::string device = "cpu";          ///< or "cuda"
  std::int64_t batch = 0;              ///< the samples behind each move, or 0 for all
  std::int64_t block = 0;              ///< the samples that kernels took at a time, or 0 for all
  int ranks = 1;
  std::int64_t exchanged = 0;  ///< the bytes that ranks add up in each step
  double compile_seconds = 0;
  double start_seconds = 0;
  double optimise_seconds = 0;
  double elbo_seconds = 0;  ///< estimating the final ELBO
};

/// Each may be empty. They are called every few steps, so they should be quick.
struct FitHooks {
  std::function<void(const TracePoint&)> progress;
  std::function<bool()> should_stop;  ///< as if the context were cancelled
  std::function<bool()> wants_checkpoint;
  std::function<void(Fit)> checkpoint;
};

/// Compiles the model for its data and optimises it, from `resume` if there is one.
/// It sets the sizes of the axes that grow.
/// The ranks of a team fit together. Only the leader needs a whole `resume`, and only its result is whole.
Fit optimise(Model& model, const Dataset& data, const FitOptions& options, const FitHooks& hooks = {},
             std::optional<Fit> resume = {});

/// The same for only those variables whose guides are empty in `held`. The others stay as they are there.
Fit optimise_the_rest(Model& model, const Dataset& data, const FitOptions& options, const Posterior& held);

/// The bytes that a fit needs beyond the data set itself; a UserError if they are not to be had.
double require_memory(Model model, const Dataset& data, FitOptions options);

enum class Stage : std::uint8_t { Words, Graph, Kernels, Llvm, Cuda, Schedule };

/// How each term is computed and what a step costs, or the text of one stage of the compiler.
std::string explain(Model& model, const Dataset& data, const FitOptions& options, Stage stage);

}  // namespace famc

#pragma once
// What `compare` and `network` share: a list of candidates, and many fits that run side by side and resume.

#include <condition_variable>
#include <mutex>

#include "runtime/results/analysis/edges.hpp"
#include "runtime/results/analysis/predictive.hpp"
#include "runtime/workflows/early_stopping.hpp"
#include "runtime/workflows/famc.hpp"

namespace famc {

struct Candidate {
  Program program;  ///< named after the model, and then the values that vary
  FitOptions fit;
};

struct Variation {
  std::string name;  ///< of an option, an axis or `kl-weight`
  std::vector<std::string> values;
};

/// Each model at each combination of the values that it has options for, or `random` of those.
std::vector<Candidate> list_candidates(const std::vector<Program>& models, const Inputs& inputs,
                                       const FitOptions& options,
                                       const std::vector<Variation>& variations = {},
                                       std::optional<int> random = {});

/// How well some edges are ranked, and how well the prior alone ranks them.
struct NetworkScore : EdgeScore {
  double prior_aupr = 0;
  double tf_aupr = NAN;  ///< see `mean_aupr_of_tfs`
};

/// How one fit went.
struct Outcome {
  std::string status = "failed";  ///< or a fit's status, or "stopped_early"
  std::string failure;            ///< empty if the figures can be used
  bool is_mistake = false;        ///< the failure was a UserError
  double steps = NAN;
  double seconds = NAN;
  double elbo = NAN;
  double elbo_se = NAN;
  std::string elbo_caveat;  ///< why it is no bound on the evidence; empty if it is one
  Prediction prediction;
  NetworkScore score;
  std::vector<NetworkScore>
      calibration;  ///< among the surest tenth of the edges, the surest fifth, and so on
  std::vector<ProbabilityBin> probabilities;

  [[noreturn]] void throw_failure() const;
  std::string first_line() const { return Phrase(failure.substr(0, failure.find('\n'))).text(); }
};

class Search {
 public:
  /// With a folder, each outcome and each checkpoint is saved there, and perhaps taken from an earlier run.
  explicit Search(const OutputFolder* folder);

  /// Each file is read once, unless it is streamed. Any thread may call this.
  Problem load(const Candidate& candidate, const Inputs& inputs);

  /// Calls `job` for each index, as many at once as there are threads. An exception becomes a failure.
  /// If the context is cancelled, the fits in progress are saved and `Cancelled` is thrown.
  /// The ranks of a team share out the jobs and work alone on them, and only the leader gets every outcome.
  std::vector<Outcome> run_all(std::size_t count, const FitOptions& options,
                               const std::function<Outcome(std::size_t)>& job);

  /// Goes on from an earlier run's checkpoint of the same problem, options and `key`, if there is one. The
  /// key holds whatever else the result depends on.
  Checkpoint fit(const Problem& problem, const FitOptions& options, const Stopping& stopping,
                 std::uint64_t key);
  /// Waits for the memory, does the same and scores the fit, unless an earlier run saved that outcome.
  Outcome run_once(const Problem& problem, const FitOptions& options, const Stopping& stopping,
                   std::uint64_t key, const std::function<Outcome(const Checkpoint&)>& score);

  /// Each as a TSV of its name, and all for the report.
  void save_tables(const std::map<std::string, Table>& tables) const;
  /// For when all the results have been saved.
  void remove_checkpoints() const;

  const OutputFolder* const folder;

 private:
  void run_own(const std::vector<std::size_t>& own, std::size_t most_workers,
               const std::function<Outcome(std::size_t)>& job, std::vector<Outcome>& outcomes);
  bool resumes() const { return folder != nullptr && folder->if_exists == IfExists::Resume; }
  /// Without its ending.
  std::filesystem::path file_for(const Problem& problem, const FitOptions& options, std::uint64_t key) const;
  Checkpoint fit_in(std::filesystem::path file, const Problem& problem, const FitOptions& options,
                    const Stopping& stopping);
  /// A failure is only a warning, since the search can go on without the file.
  bool save(const std::filesystem::path& file,
            const std::function<void(const std::filesystem::path&)>& write);

  int rank_;  ///< kept, since a rank that works alone is told that it is the first
  std::function<void(const Phrase&)> notice_;  ///< the fits' own notices are not shown
  ReadCache cache_;
  std::mutex files_;  ///< HDF5 may have been built for one thread
  std::mutex mutex_;
  std::condition_variable memory_freed_;
  double memory_ = 0;
  double reserved_ = 0;
  int reused_ = 0;
};

}  // namespace famc

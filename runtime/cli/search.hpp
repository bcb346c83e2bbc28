#pragma once

// What `compare` and `network` share: a list of candidates, and many fits that run side by side and resume.

#include <condition_variable>
#include <filesystem>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "runtime/cli/arguments.hpp"
#include "runtime/data/binding/bind.hpp"

namespace famc {

struct Candidate {
  std::string name;  ///< the model, then the values that vary
  std::string model;
  Sources sources;
  Settings settings;
  FitOptions fit;
};

/// Each model at each combination of the `--vary` values that it has options for, or a random subset.
std::vector<Candidate> list_candidates(const Arguments& arguments);

/// How one fit went, in a form that can be saved.
struct Outcome {
  std::string status = "failed";  ///< or a fit's status
  std::string failure;            ///< empty if the figures can be used
  bool is_mistake = false;        ///< the failure was a UserError
  std::map<std::string, std::vector<double>> figures;
  std::map<std::string, std::string> texts;

  double operator[](const std::string& name) const { return figures.at(name).front(); }
};

/// A number as a field of a table, with `NA` for NaN.
std::string number_field(double value, int digits = 6);

/// Rows of fields, the header first.
using Rows = std::vector<std::vector<std::string>>;

std::string as_tsv(const Rows& rows);
std::string as_columns(const Rows& rows);

class Search {
 public:
  /// Claims `--out`, where the command will write the files and folders named in `results`.
  Search(const Arguments& arguments, const std::vector<std::string>& results);

  /// Each file is read once, unless it is streamed. Any thread may call this.
  Problem load(const Candidate& candidate, const Inputs& data);

  /// Calls `job` for each index, as many at once as there are threads. An exception becomes a failure.
  /// The ranks of a team share out the jobs and work alone on them, and only the leader gets every outcome.
  std::vector<Outcome> run_all(std::size_t count, const std::function<Outcome(std::size_t)>& job);

  /// Waits for the memory and calls `work`, unless an earlier run saved the outcome of the same problem,
  /// options and `context`. `context` holds whatever else the outcome depends on.
  Outcome run_once(Problem& problem, const FitOptions& options, std::uint64_t context,
                   const std::function<Outcome()>& work);

 private:
  void run_own(const std::vector<std::size_t>& own, const std::function<Outcome(std::size_t)>& job,
               std::vector<Outcome>& outcomes);
  void save(const std::filesystem::path& file, const Outcome& outcome);

  std::filesystem::path runs_;
  bool resumes_;
  bool uses_gpu_;
  int rank_;                            ///< kept, since a rank that works alone is told that it is the first
  std::optional<OutputFolder> folder_;  ///< the leader holds it
  ReadCache cache_;
  std::mutex loading_;
  std::mutex mutex_;
  std::condition_variable memory_freed_;
  std::int64_t memory_ = 0;
  std::int64_t reserved_ = 0;
  int reused_ = 0;
};

std::uint64_t hash_bytes(std::span<const std::byte> bytes);

template <class Values>
std::uint64_t hash_of(const Values& values) {
  return hash_bytes(std::as_bytes(std::span(values)));
}

}  // namespace famc

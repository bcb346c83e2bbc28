#pragma once
// Every candidate is fitted without the same entries, and judged on them.

#include "runtime/workflows/search.hpp"

namespace famc {

struct CompareOptions {
  int seeds = 1;                  ///< fits of each candidate
  std::optional<double> holdout;  ///< the share of the entries; see `hold_out`
};

/// A candidate, with its figures averaged over the seeds that can be scored. They are NaN if none can.
struct Standing {
  Candidate candidate;
  std::string status;
  int seeds = 0;
  int group = 0;  ///< from 1; only candidates in one group can be ranked against each other
  int rank = 0;
  bool is_tied = false;  ///< it cannot be told apart from the best
  double lpd = NAN;      ///< the held-out log predictive density of an entry
  double diff = NAN;     ///< from the best
  double diff_se = NAN;
  double rmse = NAN;
  double elbo = NAN;
  double elbo_se = NAN;
  double lpd_seed_sd = NAN;
  double elbo_seed_sd = NAN;
  double steps = NAN;
  double seconds = NAN;
  std::string note;
};

struct Comparison {
  /// Best first within each group, the groups in the order of the candidates, and the failures last.
  std::vector<Standing> standings;

  /// A UserError if the candidates cannot all be ranked.
  const Candidate& winner() const;
  Table table() const;
};

/// What `compare` writes in its folder.
inline const std::vector<std::string> comparison_files{"comparison.tsv", "best", tables_file};

/// Only the leader of a team gets the standings. If the context is cancelled, the fits in progress are saved
/// in the folder and `Cancelled` is thrown.
Comparison compare(const std::vector<Candidate>& candidates, const Inputs& inputs,
                   const CompareOptions& options = {}, const Context& context = {},
                   const OutputFolder* folder = nullptr);

}  // namespace famc

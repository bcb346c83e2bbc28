#pragma once

// Networks as labelled matrices, and how well one ranks the edges of another.

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace famc {

struct EdgeMatrix {
  std::vector<std::string> genes;
  std::vector<std::string> tfs;
  std::vector<double> values;  ///< a row for each gene; NaN where there is none
};

/// A matrix or an edge list. `absent` is the value of a pair that a list lacks, and of an `NA`.
EdgeMatrix read_edges(const std::string& source, double absent);

/// The values of `from` at the cells of `onto`, matched by name, and `absent` elsewhere. `from` is
/// transposed if more cells match that way. A UserError if none does.
std::vector<double> align_edges(const EdgeMatrix& from, const EdgeMatrix& onto, double absent);

struct EdgeScore {
  double aupr = 0;               ///< by the trapezoid rule, averaged over every order of the ties
  double average_precision = 0;  ///< as scikit-learn has it, with a tie as one threshold
  double chance = 0;             ///< the share of the cells that are edges
  std::int64_t cells = 0;
  std::int64_t edges = 0;
};

/// Every non-zero of `gold` is an edge, and its NaNs are left out. A cell with no score ranks last, or with
/// `overlap` is left out too. The scores are NaN if there is no edge.
EdgeScore score_edges(std::span<const double> scores, std::span<const double> gold, bool overlap = false);

/// The score of the sizes of a prior's entries, on the same cells as `score_edges` takes.
EdgeScore score_prior(std::span<const double> prior, std::span<const double> scores,
                      std::span<const double> gold, bool overlap = false);

/// The mean AUPR of the TFs that have an edge, each by itself, so that no TF's number of targets counts. It
/// leaves out the cells without a score.
double mean_aupr_of_tfs(std::span<const double> scores, std::span<const double> gold, std::size_t tfs);

/// The cells whose scores, taken as probabilities, lie in one range.
struct ProbabilityBin {
  double from = 0;
  double to = 0;
  double cells = 0;
  double promised = 0;  ///< their mean score
  double found = 0;     ///< the share of them that are edges
};

/// The bins that hold any cell; none unless every score is between 0 and 1.
std::vector<ProbabilityBin> bin_probabilities(std::span<const double> scores, std::span<const double> gold);

inline constexpr int fold_count = 5;

/// A key for each gene, which those of a group share. `source` is PATH[:COLUMN], a table of genes and their
/// groups; a gene that it lacks is a group of its own, as all are if it is empty.
std::vector<std::uint64_t> read_groups(const std::string& source, const std::vector<std::string>& genes);

/// Deals whole groups of genes into folds, those with a known edge first, in an order that their keys and the
/// seed decide.
std::vector<int> deal_folds(const EdgeMatrix& prior, const std::vector<std::uint64_t>& groups,
                            std::uint64_t seed);

/// `values` with the rows of one fold set to `filler`, or with `others` all the other rows.
std::vector<double> blank_rows(std::vector<double> values, const std::vector<int>& folds, int fold,
                               bool others, double filler);

/// The rows in a random order.
std::vector<double> shuffle_rows(const std::vector<double>& prior, std::size_t tfs, std::uint64_t seed);

/// With as many random edges again.
std::vector<double> add_false_edges(std::vector<double> prior, std::uint64_t seed);

}  // namespace famc

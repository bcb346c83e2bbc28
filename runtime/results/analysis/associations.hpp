#pragma once
// Which factors follow what is known about the samples.

#include "runtime/data/annotations.hpp"
#include "runtime/results/analysis/factor_matrices.hpp"
#include "runtime/results/tables/table.hpp"

namespace famc {

struct Association {
  std::string factor;
  std::string column;
  double r2 = 0;  ///< the share of the factor's variance that a line, or the categories' means, explain
  double p = 1;
  double fdr = 1;
};

struct Associations {
  std::vector<Association> tests;  ///< by factor, and then by column
  Table table() const;
};

/// A matrix with a row for each sample, and which of its columns to test.
struct TestedScores {
  Request mean;
  std::vector<std::string> labels;
  std::vector<bool> is_tested;
};

/// The active factors, or a network's `activity` where that stands for them.
TestedScores tested_scores(const Model& model, const FactorMatrices& factors);

/// As `add_annotations`, but digits that an h5ad holds as categories stay categories. Returns a note if the
/// file lacks some of the samples.
std::optional<std::string> add_sample_columns(const std::string& source, std::span<const std::string> labels,
                                              std::vector<Annotation>& columns);

/// Turns numbers that look like codes into categories:
/// a test of categories also finds a trend, but not the other way round. Says whether it did.
bool take_codes_as_categories(Annotation& column);

/// Whether some of a column's samples differ, and not each has a category of its own.
bool can_be_tested(const Annotation& column);

/// `means` are the entries of the matrix, in the rows that the columns have. Those that cannot be tested are
/// left out.
Associations test_associations(const TestedScores& scores, const std::vector<float>& means,
                               const std::vector<Annotation>& columns);

}  // namespace famc

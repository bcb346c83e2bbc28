#pragma once
// Which sets of features weigh more in a factor than the others do, or less.

#include "runtime/results/analysis/top_features.hpp"

namespace famc {

struct SetTest {
  std::string factor;
  std::string view;
  std::string set;
  std::int64_t size = 0;  ///< its members that the view has
  bool is_up = false;
  double p = 1;
  double fdr = 1;
};

struct Enrichment {
  std::vector<SetTest> tests;  ///< by factor, and then by p
  Table table() const;
};

/// The sets of a GMT file, by their members.
LabelledArray read_sets(const std::string& path);

/// Tests each active factor in each view that has the sets' members. It says what it leaves out, and a
/// UserError if that is every view.
Enrichment test_enrichment(Model& model, const Dataset& data, const Posterior& posterior,
                           const FactorMatrices& factors, const std::vector<Weights>& weights,
                           const LabelledArray& sets);

}  // namespace famc

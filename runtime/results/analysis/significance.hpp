#pragma once
// What the tests of factors share.

#include <span>
#include <vector>

namespace famc {

/// The Normal quantile of each value's rank, so that no outlier decides a test. Ties share theirs, and NaN
/// stays.
std::vector<double> normal_scores(std::span<const float> values);

/// The chance that `predictors` of no use explain at least the share `r2`, with `freedom` left for the
/// residuals.
double f_test(double r2, double predictors, double freedom);

/// Benjamini and Hochberg's adjustment.
std::vector<double> false_discovery_rates(const std::vector<double>& p);

/// Of anything with a `p` and an `fdr`.
template <class Test>
void set_false_discovery_rates(std::vector<Test>& tests) {
  std::vector<double> p;
  p.reserve(tests.size());
  for (const Test& test : tests) p.push_back(test.p);
  for (std::size_t i = 0; const double rate : false_discovery_rates(p)) tests[i++].fdr = rate;
}

}  // namespace famc

#pragma once
// What a view observes, a run of rows at a time if it does not fit in memory.

#include "runtime/engine/blocks/excerpts.hpp"
#include "runtime/infer/decompose/observed.hpp"

namespace famc {

class ObservedRuns {
 public:
  /// Its rows lie along `axis`. The model and the data outlive this.
  ObservedRuns(Model& model, const Dataset& data, const FactorView& view, Axis axis);
  explicit ObservedRuns(const Observed& whole) : rows(whole.rows), columns(whole.columns), whole_(whole) {}

  /// Visits some rows, which increase. Those from number `first` on are the rows `own` of the run. Either all
  /// runs are sparse, or none is.
  void for_each(RowList wanted,
                const std::function<void(std::int64_t first, const Observed& run, RowList own)>& visit) const;
  /// Visits all the rows.
  void for_each(const std::function<void(std::int64_t first, const Observed& run)>& visit) const;
  bool is_one_run() const { return whole_.has_value(); }

  /// The sum of each row, as if its holes were like its other entries.
  std::vector<double> row_totals() const;
  /// The present rows of each group, by the label column in the input `groups`; one group of all if it is -1.
  std::vector<std::vector<std::int64_t>> rows_by_group(const Model& model, const Dataset& data,
                                                       int groups) const;

  std::int64_t rows = 0;
  std::int64_t columns = 0;

 private:
  FactorView view_;
  std::optional<Observed> whole_;
  std::optional<Excerpts> excerpts_;
  std::int64_t length_ = 0;
};

/// One row of the data, with NaN where it is missing.
void read_row(const Observed& observed, std::int64_t row, std::span<float> values);

}  // namespace famc

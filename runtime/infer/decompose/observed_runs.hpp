#pragma once

// What the views of a set of factors observe, a run of rows at a time, so that it need not fit in memory.

#include <cstdint>
#include <functional>
#include <optional>
#include <span>

#include "runtime/engine/blocks/excerpts.hpp"
#include "runtime/infer/decompose/observed.hpp"

namespace famc {

class ObservedRuns {
 public:
  /// All three outlive this.
  ObservedRuns(Model& model, const Dataset& data, const FactorSet& set);

  /// Visits the runs of one of the set's views in order. Either all of them are sparse, or none is.
  void for_each(std::size_t view,
                const std::function<void(std::int64_t first, const Observed& run)>& visit) const;

 private:
  Model& model_;
  const Dataset& data_;
  const FactorSet& set_;
  std::int64_t dense_length_ = 0;
  std::int64_t sparse_length_ = 0;
  std::optional<Excerpts> excerpts_;  ///< if there can be several runs
  std::optional<Dataset> held_;       ///< streamed data that have to be taken whole
};

/// One row of the data, with NaN where it is missing.
void read_row(const Observed& observed, std::int64_t row, std::span<float> values);

}  // namespace famc

#pragma once

// A few of the samples as a problem of their own, for work that needs its data in memory.

#include <vector>

#include "compiler/model/model.hpp"
#include "runtime/data/rows.hpp"
#include "runtime/svi/posterior.hpp"

namespace famc {

struct Excerpt {
  /// It has the axes, variables and observations of the whole model, in their order, and no quantities. Each
  /// statistic of the data over the samples, such as a feature's mean, is an input with its whole value.
  Model model;
  Dataset data;
};

class Excerpts {
 public:
  /// Measures the statistics, in passes over the data. The model's samples are not tied, and both outlive
  /// this.
  Excerpts(Model& model, const Dataset& data);

  /// `rows` of the sample axis, which never decrease.
  Excerpt take(RowList rows) const;
  Posterior take(const Posterior& posterior, RowList rows) const;

  /// The data alone, without their labels.
  Dataset take_data(RowList rows) const;
  /// The model alone, with the sample axis `length` long.
  Model take_model(std::int64_t length) const;
  /// The arrays of that model's inputs, with all their rows.
  std::vector<const Array*> whole_arrays() const;

 private:
  Model& model_;
  const Dataset& data_;
  Axis samples_;
  std::vector<Node> statistics_;
  std::vector<Array> values_;
};

}  // namespace famc

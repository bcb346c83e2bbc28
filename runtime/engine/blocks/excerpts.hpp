#pragma once

// A few of the samples as a problem of their own, for work that needs its data in memory.

#include <vector>

#include "compiler/model/model.hpp"
#include "runtime/data/rows.hpp"
#include "runtime/engine/device/posterior.hpp"

namespace famc {

struct Excerpt {
  /// It has the axes, variables and observations of the whole model, in their order, and no quantities. Each
  /// statistic of the data over the samples, such as a feature's mean, is an input with its whole value.
  Model model;
  Dataset data;
};

class Excerpts {
 public:
  /// The model's samples are not tied. It and the data outlive this. The `frozen` nodes become inputs with
  /// these values; other sums over the samples stay sums over the excerpt.
  Excerpts(Model& model, const Dataset& data, std::vector<Node> frozen = {}, std::vector<Array> values = {});

  /// `rows` of the sample axis, which never decrease. With `may_stream`, matrices that there is little room
  /// for are read from the whole when they are needed.
  Excerpt take(RowList rows, bool may_stream = false) const;
  Posterior take(const Posterior& posterior, RowList rows) const;

  /// The model alone, with the sample axis `length` long. `others` are replaced by their copies in it.
  Model take_model(std::int64_t length, std::vector<Node>& others) const;
  /// One of that model's inputs.
  Array take_array(std::size_t input, RowList rows) const;
  const Array& whole_array(std::size_t input) const;

  Axis samples() const { return samples_; }
  std::int64_t rows() const { return model_.graph->size(samples_); }

 private:
  Model& model_;
  const Dataset& data_;
  Axis samples_;
  std::vector<Node> frozen_;
  std::vector<Array> values_;
};

/// Where the samples are among `axes`; the number of axes if they are not.
std::size_t side_of(const Graph& graph, const std::vector<Axis>& axes, Axis samples);

/// Of an array over `axes`; zero unless it runs along the samples.
double entries_per_sample(const Graph& graph, const std::vector<Axis>& axes, Axis samples);
/// About how many bytes of data each sample has; and of data and guides, which is never zero.
double data_bytes_per_sample(const Model& model, const Dataset& data, Axis samples);
double bytes_per_sample(const Model& model, const Dataset& data, Axis samples);

}  // namespace famc

#include "runtime/engine/blocks/excerpts.hpp"

#include "compiler/batching/resize.hpp"
#include "compiler/batching/samples.hpp"
#include "runtime/data/streams/streams.hpp"
#include "runtime/system/memory.hpp"

namespace famc {

std::size_t side_of(const Graph& graph, const std::vector<Axis>& axes, Axis samples) {
  return std::ranges::find(axes, samples, [&](Axis axis) { return graph.original(axis); }) - axes.begin();
}

Excerpts::Excerpts(Model& model, const Dataset& data, std::vector<Node> frozen, std::vector<Array> values)
    : model_(model),
      data_(data),
      samples_(sample_axis(model)),
      frozen_(std::move(frozen)),
      values_(std::move(values)) {
  frozen_.push_back(model.graph->position(samples_));
  std::vector<float>& positions = values_.emplace_back(std::vector<float>(rows())).dense.own();
  for (std::size_t row = 0; row < positions.size(); ++row) positions[row] = static_cast<float>(row);
}

Model Excerpts::take_model(std::int64_t length, std::vector<Node>& others) const {
  return resize_samples(model_, samples_, length, frozen_, others);
}

const Array& Excerpts::whole_array(std::size_t input) const {
  return input < data_.arrays.size() ? data_.arrays[input] : values_[input - data_.arrays.size()];
}

Array Excerpts::take_array(std::size_t input, RowList rows) const {
  const std::size_t own = model_.inputs.size();
  const std::vector<Axis>& axes = input < own ? model_.inputs[input].axes : frozen_[input - own]->axes.list();
  const std::size_t side = side_of(*model_.graph, axes, samples_);
  if (side == axes.size()) return whole_array(input);
  return take_rows(whole_array(input), sizes_of(*model_.graph, axes), side, rows);
}

Excerpt Excerpts::take(RowList rows, bool may_stream) const {
  std::vector<Node> none;
  Excerpt excerpt{take_model(std::ssize(rows), none)};
  const bool streams =
      may_stream && data_bytes_per_sample(model_, data_, samples_) * static_cast<double>(rows.size()) >
                        room_for(Work::Decompose);
  for (std::size_t i = 0; i < excerpt.model.inputs.size(); ++i) {
    const bool stays = streams && i < model_.inputs.size() && model_.inputs[i].used &&
                       !obstacle_to_streaming(model_, model_.inputs[i]);
    excerpt.data.arrays.push_back(
        stays ? stream_rows(whole_array(i), sizes_of(*model_.graph, model_.inputs[i].axes), rows)
              : take_array(i, rows));
  }
  for (Axis axis = 0; axis < std::ssize(data_.labels); ++axis) {
    const std::vector<std::string>& all = data_.labels[axis];
    const bool is_cut = model_.graph->original(axis) == samples_ && !all.empty();
    std::vector<std::string>& labels = excerpt.data.labels.emplace_back();
    if (!is_cut) labels = all;
    for (std::size_t i = 0; is_cut && i < rows.size(); ++i) labels.push_back(all[rows[i]]);
  }
  return excerpt;
}

Posterior Excerpts::take(const Posterior& posterior, RowList rows) const {
  Posterior taken(posterior.size());
  for (std::size_t i = 0; i < posterior.size(); ++i) {
    for (const Part part : parts_of(model_.variables[i])) {
      const std::vector<Axis> axes = axes_of(model_.variables[i], part);
      const std::size_t side = side_of(*model_.graph, axes, samples_);
      const std::vector<float>& entries = posterior[i][part];
      taken[i][part] =
          side == axes.size() ? entries : take_rows(entries, sizes_of(*model_.graph, axes), side, rows);
    }
  }
  return taken;
}

double entries_per_sample(const Graph& graph, const std::vector<Axis>& axes, Axis samples) {
  return Axes(axes).has(samples) ? graph.volume(Axes(axes) - Axes{samples}) : 0;
}

double data_bytes_per_sample(const Model& model, const Dataset& data, Axis samples) {
  const auto rows = static_cast<double>(model.graph->size(samples));
  double bytes = 0;
  for (std::size_t i = 0; i < model.inputs.size(); ++i) {
    const Array& array = data.arrays[i];
    const double entries = entries_per_sample(*model.graph, model.inputs[i].axes, samples);
    const bool is_sparse = array.streamed ? array.streamed->is_sparse : array.sparse.has_value();
    const std::int64_t non_zeros = array.sparse     ? std::ssize(array.sparse->values)
                                   : array.streamed ? array.streamed->non_zeros
                                                    : 0;
    if (entries == 0 || !model.inputs[i].used) continue;
    bytes += is_sparse ? 8 * static_cast<double>(non_zeros + std::ssize(array.missing.holes)) / rows
                       : entries * (array.missing.holes.empty() ? 4 : 8);
  }
  return bytes;
}

double bytes_per_sample(const Model& model, const Dataset& data, Axis samples) {
  return 1 + data_bytes_per_sample(model, data, samples) + (guide_entries(model, {samples}) * sizeof(float));
}

}  // namespace famc

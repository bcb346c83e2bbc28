#include "runtime/engine/blocks/excerpts.hpp"

#include <numeric>

#include "compiler/batching/resize.hpp"
#include "compiler/batching/samples.hpp"
#include "runtime/engine/summaries/evaluate.hpp"

namespace famc {

std::size_t side_of(const Graph& graph, const std::vector<Axis>& axes, Axis samples) {
  return std::ranges::find(axes, samples, [&](Axis axis) { return graph.original(axis); }) - axes.begin();
}

Excerpts::Excerpts(Model& model, const Dataset& data, bool freezes_statistics)
    : model_(model), data_(data), samples_(sample_axis(model)) {
  if (freezes_statistics) {
    frozen_ = sample_statistics(expressions_of(model, false), samples_);
    std::erase_if(frozen_, [](Node node) { return node->op == Op::Size; });
    std::vector<Request> requests;
    requests.reserve(frozen_.size());
    for (const Node node : frozen_) requests.push_back({node, node->axes.list()});
    for (std::vector<float>& values : evaluate(model, data, {}, requests))
      values_.push_back({.dense = std::move(values)});
  }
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

Excerpt Excerpts::take(RowList rows) const {
  std::vector<Node> none;
  Excerpt excerpt{take_model(std::ssize(rows), none)};
  for (std::size_t i = 0; i < excerpt.model.inputs.size(); ++i)
    excerpt.data.arrays.push_back(take_array(i, rows));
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

}  // namespace famc

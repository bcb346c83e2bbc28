#include "runtime/svi/bound_data.hpp"

#include <numeric>

#include "runtime/data/sparse_rows.hpp"

namespace famc {
namespace {

/// With more labels than this, a lookup is cheaper through a sparse indicator than a dense one.
constexpr std::int64_t most_dense_labels = 32;

Sign sign_of(std::span<const float> entries) {
  float least = 1;
  const float* end = entries.data() + entries.size();
#pragma omp parallel for simd reduction(min : least) if (entries.size() > 65536)
  for (const float* entry = entries.data(); entry < end; ++entry) least = *entry < least ? *entry : least;
  if (least == 0) return Sign::NonNegative;
  return least > 0 ? Sign::Positive : Sign::Any;
}

}  // namespace

BoundData::BoundData(Model& model, const Dataset& data) : model_(model) {
  for (std::size_t i = 0; i < model.inputs.size(); ++i) {
    const Input& input = model.inputs[i];
    const Array& array = data.arrays[i];
    const Tensor tensor = tensor_of(input.values);
    if (!array.codes.empty()) {
      leaves[input.values] = labels(input, array.codes);
    } else if (array.sparse) {
      leaves[input.values] = add(tensor, *array.sparse);
    } else if (!array.dense.empty()) {
      leaves[input.values] = add(tensor, array.dense);
    } else {
      continue;
    }
    if (input.seen) leaves[input.seen] = mask(input, array.missing, leaves[input.values]);
  }
}

Node BoundData::add(Tensor tensor, std::span<const float> entries) {
  tensor.sign = sign_of(entries);
  const Node leaf = model_.graph->add_tensor(std::move(tensor));
  tensors[leaf->tensor] = {.dense = entries};
  return leaf;
}

Node BoundData::add(Tensor tensor, const SparseRows& entries) {
  const Axes axes(tensor.axes);
  const double volume = model_.graph->volume(axes);
  // Sparsity saves nothing beside a latent that is as large.
  if (std::ranges::any_of(model_.variables,
                          [&](const Variable& variable) { return Axes(variable.axes).covers(axes); })) {
    const std::vector<float>& dense =
        dense_.emplace_back(to_dense(entries, model_.graph->size(tensor.axes[1])));
    return add(std::move(tensor), dense);
  }
  tensor.sign = std::min(sign_of(entries.values), Sign::NonNegative);
  tensor.sparse = true;
  tensor.density = static_cast<double>(entries.values.size()) / volume;
  const Node leaf = model_.graph->add_tensor(std::move(tensor));
  tensors[leaf->tensor] = {.sparse = &entries};
  return leaf;
}

Node BoundData::labels(const Input& input, const std::vector<std::int32_t>& codes) {
  const std::int64_t count = model_.graph->size(input.label_axis);
  if (count > most_dense_labels) {
    SparseRows& indicator = sparse_.emplace_back(std::vector<std::int64_t>(codes.size() + 1), codes,
                                                 std::vector<float>(codes.size(), 1));
    std::iota(indicator.offsets.begin(), indicator.offsets.end(), 0);
    return add(tensor_of(input.values), indicator);
  }
  std::vector<float>& indicator = dense_.emplace_back(codes.size() * count);
  for (std::size_t row = 0; row < codes.size(); ++row) indicator[row * count + codes[row]] = 1;
  return add(tensor_of(input.values), indicator);
}

/// Indicators of the rows and columns that are present, times the mask of the exceptions among them.
Node BoundData::mask(const Input& input, const Missing& missing, Node values) {
  Graph& graph = *model_.graph;
  Node seen = graph.constant(1);
  for (std::size_t i = 0; i < missing.present.size(); ++i) {
    const std::vector<std::uint8_t>& present = missing.present[i];
    if (present.empty()) continue;
    const Tensor tensor{input.name + ":has_" + graph.axes[input.axes[i]].name, Role::Seen, {input.axes[i]}};
    seen = seen * add(tensor, dense_.emplace_back(present.begin(), present.end()));
  }
  if (missing.holes.empty()) return seen;

  const double volume = graph.volume(values->axes);
  if (values->pattern < 0 || !prefers_sparse(volume, static_cast<double>(missing.holes.size()))) {
    std::vector<float>& dense = dense_.emplace_back(static_cast<std::size_t>(volume), 1.0F);
    for (const std::int64_t hole : missing.holes) dense[hole] = 0;
    return seen * add({input.name + ":seen", Role::Seen, input.axes}, dense);
  }
  const std::int64_t columns = graph.size(input.axes[1]);
  SparseRows& holes = sparse_.emplace_back(std::vector<std::int64_t>(graph.size(input.axes[0]) + 1));
  for (const std::int64_t hole : missing.holes) {
    ++holes.offsets[hole / columns + 1];
    holes.columns.push_back(static_cast<std::int32_t>(hole % columns));
  }
  std::partial_sum(holes.offsets.begin(), holes.offsets.end(), holes.offsets.begin());
  holes.values.assign(missing.holes.size(), 1);
  return seen * (1 - add({input.name + ":holes", Role::Seen, input.axes, values->tensor}, holes));
}

}  // namespace famc

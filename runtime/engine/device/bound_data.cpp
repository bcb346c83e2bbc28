#include "runtime/engine/device/bound_data.hpp"

#include <numeric>

#include "compiler/batching/samples.hpp"
#include "runtime/data/sparse_rows.hpp"
#include "runtime/data/streams/streams.hpp"

namespace famc {
namespace {

/// With more labels than this, a lookup is cheaper through a sparse indicator than a dense one.
constexpr std::int64_t most_dense_labels = 32;

HostTensor list_holes(const Missing& missing, std::int64_t rows, std::int64_t columns, HostData& host) {
  SparseRows& holes = host.sparse.emplace_back(std::vector<std::int64_t>(rows + 1));
  for (const std::int64_t hole : missing.holes) {
    ++holes.offsets[hole / columns + 1];
    holes.columns.own().push_back(static_cast<std::int32_t>(hole % columns));
  }
  std::partial_sum(holes.offsets.begin(), holes.offsets.end(), holes.offsets.begin());
  holes.values.own().assign(missing.holes.size(), 1);
  return {.sparse = &holes};
}

}  // namespace

std::vector<float> positions_in_order(std::span<const float> values) {
  std::vector<float> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](float at) { return values[static_cast<std::size_t>(at)]; });
  return order;
}

BoundData::BoundData(Model& model, const Dataset& data)
    : BoundData(model, [&](std::size_t input) -> const Array& { return data.arrays[input]; }, no_axis, 0) {}

BoundData::BoundData(Model& model, const std::function<const Array&(std::size_t)>& whole, Axis samples,
                     std::int64_t rows)
    : model_(model), samples_(samples), rows_(rows) {
  for (; input_ < std::ssize(model.inputs); ++input_) {
    const Input& input = model.inputs[input_];
    const Array& array = whole(input_);
    if (array.codes.empty() && array.dense.empty() && !array.sparse && !array.streamed) continue;
    leaves[input.values] = array.codes.empty() ? values(tensor_of(input.values), array) : labels(input);
    if (input.order) {
      leaves[input.order] = add(tensor_of(input.order), [](const Array& part, HostData& host) {
        return HostTensor{.dense = host.dense.emplace_back(positions_in_order(part.dense))};
      });
    }
    if (input.seen) leaves[input.seen] = mask(input, array.missing, leaves[input.values]);
  }
  for (const auto& [tensor, recipe] : recipes_) {
    const Array& array = whole(recipe.first);
    const Tensor& made = model.graph->tensors[tensor];
    // Which columns are present is known without any row.
    const bool needs_rows = array.streamed && made.axes.size() > 1;
    if (!needs_rows && !runs_along(*model.graph, made.axes, samples)) make(tensor, array, *this);
  }
}

int BoundData::input_of(int tensor) const {
  return recipes_.contains(tensor) ? recipes_.at(tensor).first : -1;
}

void BoundData::make(int tensor, const Array& array, HostData& host) const {
  host.tensors[tensor] = recipes_.at(tensor).second(array, host);
}

Node BoundData::add(Tensor tensor, Maker recipe) {
  const Node leaf = model_.graph->add_tensor(std::move(tensor));
  recipes_[leaf->tensor] = {input_, std::move(recipe)};
  return leaf;
}

double BoundData::whole_volume(const Axes& axes) const {
  return model_.graph->volume(axes - Axes{samples_}) * (axes.has(samples_) ? static_cast<double>(rows_) : 1);
}

Node BoundData::values(Tensor tensor, const Array& array) {
  const Streamed facts = facts_of(array);
  tensor.sign = facts.least > 0 ? Sign::Positive : facts.least == 0 ? Sign::NonNegative : Sign::Any;
  if (!facts.is_sparse)
    return add(std::move(tensor),
               [](const Array& part, HostData&) { return HostTensor{.dense = part.dense}; });
  return sparse_values(std::move(tensor), facts.non_zeros, [](const Array& part, HostData&) {
    return HostTensor{.sparse = &part.sparse.value()};
  });
}

Node BoundData::sparse_values(Tensor tensor, std::int64_t non_zeros, Maker recipe) {
  const Axes axes(tensor.axes);
  // Sparsity saves nothing beside a latent that is as large.
  if (std::ranges::any_of(model_.variables,
                          [&](const Variable& variable) { return Axes(variable.axes).covers(axes); })) {
    const std::int64_t columns = model_.graph->size(tensor.axes[1]);
    return add(std::move(tensor), [=](const Array& part, HostData& host) {
      return HostTensor{.dense = host.dense.emplace_back(to_dense(*recipe(part, host).sparse, columns))};
    });
  }
  tensor.sparse = true;
  tensor.density = static_cast<double>(non_zeros) / whole_volume(axes);
  return add(std::move(tensor), std::move(recipe));
}

Node BoundData::labels(const Input& input) {
  const std::int64_t count = model_.graph->size(input.label_axis);
  if (count > most_dense_labels) {
    const auto rows = static_cast<std::int64_t>(whole_volume(Axes(input.axes)));
    return sparse_values(tensor_of(input.values), rows, [](const Array& part, HostData& host) {
      SparseRows& indicator = host.sparse.emplace_back(std::vector<std::int64_t>(part.codes.size() + 1),
                                                       part.codes, std::vector<float>(part.codes.size(), 1));
      std::iota(indicator.offsets.begin(), indicator.offsets.end(), 0);
      return HostTensor{.sparse = &indicator};
    });
  }
  return add(tensor_of(input.values), [count](const Array& part, HostData& host) {
    std::vector<float>& indicator = host.dense.emplace_back(part.codes.size() * count);
    for (std::size_t row = 0; row < part.codes.size(); ++row) indicator[row * count + part.codes[row]] = 1;
    return HostTensor{.dense = indicator};
  });
}

/// Indicators of the rows and columns that are present, times the mask of the exceptions among them.
Node BoundData::mask(const Input& input, const Missing& missing, Node values) {
  Graph& graph = *model_.graph;
  Node seen = graph.constant(1);
  for (std::size_t i = 0; i < missing.present.size(); ++i) {
    if (missing.present[i].empty()) continue;
    const Tensor tensor{input.name + ":has_" + graph.axes[input.axes[i]].name, Role::Seen, {input.axes[i]}};
    seen = seen * add(tensor, [i](const Array& part, HostData& host) {
             const std::vector<std::uint8_t>& present = part.missing.present[i];
             return HostTensor{.dense = host.dense.emplace_back(present.begin(), present.end())};
           });
  }
  if (missing.holes.empty()) return seen;

  if (values->pattern < 0 ||
      !prefers_sparse(whole_volume(values->axes), static_cast<double>(missing.holes.size()))) {
    const auto volume = static_cast<std::size_t>(graph.volume(values->axes));
    return seen * add({input.name + ":seen", Role::Seen, input.axes}, [=](const Array& part, HostData& host) {
             std::vector<float>& entries = host.dense.emplace_back(volume, 1.0F);
             for (const std::int64_t hole : part.missing.holes) entries[hole] = 0;
             return HostTensor{.dense = entries};
           });
  }
  const Maker holes = [rows = graph.size(input.axes[0]), columns = graph.size(input.axes[1])](
                          const Array& part, HostData& host) {
    return list_holes(part.missing, rows, columns, host);
  };
  return seen * (1 - sparse_values({input.name + ":holes", Role::Seen, input.axes, values->tensor},
                                   std::ssize(missing.holes), holes));
}

}  // namespace famc

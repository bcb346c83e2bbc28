#include "runtime/data/problem.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <utility>

#include "compiler/batching/samples.hpp"
#include "compiler/error.hpp"
#include "compiler/model/guide_parts.hpp"
#include "compiler/model/kinds.hpp"
#include "compiler/structure/joint.hpp"
#include "runtime/data/binding/bind.hpp"
#include "runtime/data/binding/bound.hpp"
#include "runtime/data/binding/kinds.hpp"
#include "runtime/data/binding/names.hpp"
#include "runtime/data/labels/nouns.hpp"

namespace famc {
namespace {

/// By its name, or since each label is centred or scaled by its own data. Along other axes, such as time, a
/// model may well predict a label from its neighbours.
bool holds_features(const Model& model, Axis axis) {
  const Axis samples = sample_axis(model);
  if (axis == samples) return false;
  if (noun_of(short_name(*model.graph, axis)) == Noun::Feature) return true;
  return std::ranges::any_of(model.observations, [&](Observation observation) {
    return observation.mean && std::ranges::any_of(sample_statistics({&observation.mean}, samples),
                                                   [&](Node statistic) { return statistic->axes.has(axis); });
  });
}

/// `guide` is a word of the language, so it names no option of a model.
Guiding take_guiding(Settings& settings) {
  const std::map<std::string, Guiding> known{
      {"auto", Guiding::Auto}, {"independent", Guiding::Independent}, {"joint", Guiding::Joint}};
  Guiding guiding = Guiding::Auto;
  std::erase_if(settings, [&](const auto& setting) {
    if (setting.first != "guide") return false;
    if (!known.contains(setting.second))
      throw UserError(option("guide", setting.second) + ": the choices are auto, independent and joint");
    guiding = known.at(setting.second);
    return true;
  });
  return guiding;
}

/// Whether data that were bound to the one model would be bound just so to the other.
bool binds_alike(const Model& one, const Model& other) {
  const auto axes = [](const Model& model) { return std::views::take(model.graph->axes, model.axis_count); };
  // Values of a kind lie inside the support of that name, and need no second check.
  const auto needs_no_check = [&](const Input& input) {
    const auto kind = other.options.find(kinds::setting_for(input.name));
    return kind != other.options.end() &&
           ((input.support == Support::Count && kind->second == kinds::counts) ||
            (input.support == Support::Binary && kind->second == kinds::binary));
  };
  return std::ranges::equal(axes(one), axes(other), {}, &AxisInfo::name, &AxisInfo::name) &&
         std::ranges::equal(one.inputs, other.inputs, [&](const Input& before, const Input& now) {
           return before.used == now.used && !before.seen == !now.seen &&
                  zero_is_missing(one, before) == zero_is_missing(other, now) &&
                  (before.support == now.support || needs_no_check(now));
         });
}

}  // namespace

Inputs& Inputs::add(const std::string& name, const std::string& source) {
  bindings.emplace_back(name, source);
  return *this;
}

Inputs& Inputs::add(const std::string& name, LabelledArray array) {
  share(array);
  array.path = "<" + name + ">";
  add(name, array.path);
  arrays[bindings.back().second] = std::move(array);
  return *this;
}

Problem load_problem(Sources sources, Settings settings, const Inputs& options, ReadCache* cache) {
  const Guiding guiding = take_guiding(settings);
  const Outline shape = outline(sources);
  const ResolvedNames names = resolve_names(shape, options);
  Problem problem{.sources = std::move(sources),
                  .choices = {.settings = std::move(settings),
                              .instances = names.instances,
                              .unbound = unbound_inputs(shape, names)}};
  problem.model = elaborate(problem.sources, problem.choices);
  if (!shape.blocks.empty() && problem.model.observations.empty()) {
    throw UserError(fmt::format("the model needs at least one {}\n  add {} for each", shape.blocks[0].name,
                                option("data", "NAME=PATH")));
  }
  bind_data(problem, names.bindings, options, cache);

  // So far the model has taken for continuous all the values whose kind it asked for.
  const std::vector<JudgedKind> judged = judge_kinds(problem);
  for (const JudgedKind& one : judged) {
    if (one.kind != kinds::continuous)
      problem.choices.settings.emplace_back(kinds::setting_for(one.input), one.kind);
  }
  if (std::ranges::count(judged, kinds::continuous, &JudgedKind::kind) < std::ssize(judged)) {
    const Model first = std::exchange(problem.model, elaborate(problem.sources, problem.choices));
    if (binds_alike(first, problem.model)) {
      set_axis_sizes(problem.model, problem.data);
    } else {
      problem.data = {};
      problem.inputs.clear();
      bind_data(problem, names.bindings, options, cache);
    }
  }
  note_kinds(judged, problem);
  set_joint_guides(problem.model, problem.choices.joint.emplace(choose_joint_guides(problem.model, guiding)));
  return problem;
}

double data_bytes(const Problem& problem, bool with_streamed) {
  double words = 0;
  for (std::size_t i = 0; i < problem.data.arrays.size(); ++i) {
    const Array& array = problem.data.arrays[i];
    words += static_cast<double>(array.dense.size() + array.codes.size() + (2 * array.missing.holes.size()));
    if (array.sparse)
      words += 2 * static_cast<double>(array.sparse->offsets.size() + array.sparse->values.size());
    if (array.streamed && with_streamed)
      words += array.streamed->is_sparse ? 2 * static_cast<double>(array.streamed->non_zeros)
                                         : problem.model.graph->volume(Axes(problem.model.inputs[i].axes));
  }
  return 4 * words;
}

std::vector<std::vector<std::uint8_t>> find_unobserved(const Problem& problem) {
  if (!problem.unobserved.empty()) return problem.unobserved;
  const Model& model = problem.model;
  std::vector<Marks> unobserved(model.axis_count);
  for (Axis axis = 0; axis < model.axis_count; ++axis) {
    if (!holds_features(model, axis)) continue;
    Marks marks;
    for (std::size_t i = 0; i < model.inputs.size(); ++i) {
      const Input& input = model.inputs[i];
      const std::size_t side = std::ranges::find(input.axes, axis) - input.axes.begin();
      if (!input.seen || side == input.axes.size()) continue;
      const auto& present = problem.data.arrays[i].missing.present;
      marks.resize(problem.data.labels[axis].size(), 1);
      for (std::size_t at = 0; at < marks.size(); ++at) {
        if (present.empty() || present[side].empty() || present[side][at] != 0) marks[at] = 0;
      }
    }
    if (std::ranges::count(marks, 1) > 0) unobserved[axis] = std::move(marks);
  }
  return unobserved;
}

std::vector<std::string> invent_labels(const std::string& axis, std::int64_t size) {
  std::vector<std::string> labels;
  for (std::int64_t i = 1; i <= size; ++i)
    labels.push_back(axis.substr(axis.rfind('.') + 1) + std::to_string(i));
  return labels;
}

void set_axis_sizes(Model& model, const Dataset& data) {
  require(std::ssize(data.labels) == model.axis_count, "a data set has labels for each of its model's axes");
  Graph& graph = *model.graph;
  for (Axis axis = 0; axis < std::ssize(graph.axes); ++axis) {
    const Axis original = graph.original(axis);
    if (original < model.axis_count) graph.axes[axis].size = std::ssize(data.labels[original]);
  }
}

}  // namespace famc

#include "runtime/data/annotations.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "compiler/error.hpp"
#include "runtime/data/fields.hpp"
#include "runtime/data/formats/formats.hpp"
#include "runtime/data/sparse_rows.hpp"
#include "runtime/data/streams/streams.hpp"
#include "runtime/system/wording.hpp"

namespace famc {
namespace {

using Names = std::vector<std::string>;

/// A wider input is a matrix of data, not a few covariates.
constexpr std::int64_t most_coordinates = 3;

/// A selector for each column that `source` asks for.
Names column_selectors(const Source& source) {
  if (is_hdf5(source.path)) {
    const bool whole = source.selector.empty() || ("/" + source.selector).ends_with("/obs");
    const std::size_t slash = source.selector.rfind('/');
    std::string frame = whole ? source.selector : source.selector.substr(0, slash + 1);
    if (frame.empty()) frame = "obs";
    if (!frame.ends_with('/')) frame += '/';
    Names names = selector_items(source.selector.substr(slash + 1));
    if (whole) {
      const Hdf5Node root = Hdf5Node::open(source.path);
      const Hdf5Node obs =
          frame == "obs/" ? root["obs"] : root["mod"][frame.substr(0, frame.find('/'))]["obs"];
      const auto order = obs.attribute("column-order");
      names = order ? order->strings() : obs.children();
      if (!order && !names.empty()) names.erase(names.begin());
    }
    for (std::string& name : names) name.insert(0, frame);
    return names;
  }
  const Names items = selector_items(source.selector);
  const Layout layout = find_layout(LineReader(source.path, nullptr), items);
  if (!source.selector.empty())
    return std::ranges::count(layout.names, source.selector) > 0 ? Names{source.selector} : items;
  Names selectors;
  for (std::size_t column = 1; column < layout.width; ++column) {
    const std::string& name = layout.names[column];
    const bool is_clear = !name.empty() && std::ranges::count(layout.names, name) == 1;
    selectors.push_back(is_clear ? name : fmt::format("{0}-{0}", column + 1));
  }
  return selectors;
}

/// The file's row for each label, or -1.
std::vector<std::int32_t> find_rows(const LabelledArray& column, LabelList labels) {
  const LabelMatch match = match_rows(column, labels, "the fit");
  if (!match.note.empty()) notify(fmt::format("note: {}: {}", column.path, match.note));
  return match.places;
}

/// Text becomes numbers if all of it can.
void settle_kind(Annotation& annotation) {
  for (const auto parse : {parse_number, parse_comma_number}) {
    const auto is_number = [&](const std::string& text) {
      return parse(text) && text.find_first_of("0123456789") != std::string::npos;
    };
    if (!std::ranges::all_of(annotation.levels, is_number)) continue;
    for (float& value : annotation.values) {
      if (!std::isnan(value)) value = *parse(annotation.levels[static_cast<std::size_t>(value)]);
    }
    annotation.levels.clear();
    return;
  }
}

/// A column that is already there is not added again, and another with its name gets a longer one.
void add_new(std::vector<Annotation>& annotations, Annotation column) {
  const auto is_same = [&](const Annotation& old) {
    return old.name == column.name && old.levels == column.levels && old.values == column.values;
  };
  if (std::ranges::any_of(annotations, is_same)) return;
  while (std::ranges::count(annotations, column.name, &Annotation::name) > 0) column.name += '_';
  annotations.push_back(std::move(column));
}

}  // namespace

std::vector<Annotation> model_annotations(const Model& model, const Dataset& data, const Side& scores) {
  const Graph& graph = *model.graph;
  const Axis axis = scores.axis;
  std::vector<Node> roots{scores.value};
  for (const int index : scores.variables) {
    if (const Node prior = model.variables[index].log_prior) roots.push_back(prior);
  }
  const std::vector<Node> read = reachable(roots);
  const auto labels = [&](Axis which) { return data.labels[graph.original(which)]; };
  std::vector<Annotation> annotations;
  for (std::size_t index = 0; index < model.inputs.size(); ++index) {
    const Input& input = model.inputs[index];
    const Array& array = data.arrays[index];
    if (!input.used || input.seen || input.axes.empty() || input.axes[0] != axis || input.axes.size() > 2)
      continue;
    const std::string role = std::ranges::count(read, input.values) > 0 ? input.name : "";
    if (input.label_axis != no_axis) {
      add_new(annotations,
              {input.name, labels(input.label_axis), {array.codes.begin(), array.codes.end()}, role});
      continue;
    }
    const std::int64_t width = input.axes.size() == 1 ? 1 : graph.size(input.axes[1]);
    if (width > most_coordinates) continue;
    std::vector<float> values;
    const auto append = [&](std::int64_t, const Array& run) {
      std::ranges::copy(run.sparse ? to_dense(*run.sparse, width) : run.dense, std::back_inserter(values));
    };
    array.streamed ? for_each_run(array, graph.size(axis), width, append) : append(0, array);
    for (std::int64_t column = 0; column < width; ++column) {
      Annotation annotation{.name = input.name, .input = role};
      if (input.axes.size() == 2) {
        const std::string label = labels(input.axes[1])[column];
        annotation.name = is_digits(label) ? input.name + " " + label : label;
      }
      for (std::int64_t at = column; at < std::ssize(values); at += width)
        annotation.values.push_back(values[at]);
      const auto [least, most] = std::ranges::minmax(annotation.values);
      if (least < most) add_new(annotations, std::move(annotation));
    }
  }
  return annotations;
}

std::size_t add_annotations(const std::string& source, std::span<const std::string> labels,
                            std::vector<Annotation>& annotations) {
  const Source parts = parse_source(source);
  const Names selectors = column_selectors(parts);
  if (selectors.empty()) throw UserError(parts.path + ": there are no columns beside the labels");
  std::vector<std::int32_t> places;
  for (const std::string& selector : selectors) {
    const LabelledArray column =
        read_array(parts.path + ":" + selector, {.axes = {"sample"}, .labels = true});
    if (places.empty()) places = find_rows(column, labels);
    Annotation annotation{.name = is_hdf5(parts.path) ? selector.substr(selector.rfind('/') + 1) : selector};
    if (is_digits(annotation.name)) annotation.name.insert(0, "column ");
    TextColumn kept;
    for (const std::int32_t row : places) {
      const bool known = row >= 0 && column.codes[row] >= 0;
      if (known) kept.add(column.dimensions[1].labels[column.codes[row]]);
      annotation.values.push_back(known ? static_cast<float>(kept.codes.back()) : NAN);
    }
    annotation.levels = std::move(kept.names);
    settle_kind(annotation);
    add_new(annotations, std::move(annotation));
  }
  return labels.size() - std::ranges::count(places, -1);
}

std::vector<float> distinct_values(std::vector<float> values) {
  std::erase_if(values, [](float value) { return std::isnan(value); });
  std::ranges::sort(values);
  values.erase(std::ranges::unique(values).begin(), values.end());
  return values;
}

bool look_like_codes(const std::vector<float>& values) {
  constexpr std::size_t few_codes = 8;
  // With fewer samples for each, whole numbers are a numbering or a measurement.
  constexpr std::size_t least_per_code = 3;
  const std::vector<float> codes = distinct_values(values);
  const std::size_t known = std::ranges::count_if(values, [](float value) { return !std::isnan(value); });
  if (codes.size() < 3 || known < least_per_code * codes.size() ||
      std::ranges::any_of(codes, [](float code) { return code != std::floor(code); }))
    return false;
  return codes.size() <= few_codes ||
         ((codes[0] == 0 || codes[0] == 1) && codes.back() - codes[0] < static_cast<float>(codes.size()));
}

}  // namespace famc

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "compiler/batching/samples.hpp"
#include "compiler/error.hpp"
#include "runtime/data/binding/bound.hpp"
#include "runtime/data/problem.hpp"
#include "runtime/system/wording.hpp"

namespace famc {
namespace {

/// An axis takes its labels from the strongest kind of claim that it has.
enum class Strength : std::uint8_t { Observed, LabelValues, Other };

/// One dimension of one input, on the axis at hand.
struct Claim {
  BoundInput* bound;
  std::size_t index;

  const Dimension& dimension() const { return bound->array.dimensions[index]; }
  Places& places() const { return bound->places[index]; }
  const std::vector<std::size_t>& aside() const { return bound->aside[index]; }
  Strength strength() const {
    if (bound->is_label_column() && index == 1) return Strength::LabelValues;
    return bound->is_observed() ? Strength::Observed : Strength::Other;
  }
  std::string title() const { return fmt::format("the {} of {}", dimension().origin, bound->title()); }
};

bool in_one_file(const Claim& a, const Claim& b) {
  std::error_code ignored;
  const std::string& path = a.bound->array.path;
  // An object in memory has a name in place of a path.
  return path == b.bound->array.path || std::filesystem::equivalent(path, b.bound->array.path, ignored);
}

/// Parts of one file, such as X and a column of obs, align by row whatever their labels are.
bool have_same_rows(const Claim& a, const Claim& b) {
  return in_one_file(a, b) && a.dimension().labels == b.dimension().labels;
}

std::string where_is(const Dimension& dimension, std::size_t position) {
  return dimension.lines.empty() ? fmt::format("position {}", position + 1)
                                 : fmt::format("line {}", dimension.lines[position]);
}

void refuse_if_repeated(const Claim& claim, const Claim& other, const std::string& label,
                        const std::string& axis) {
  const auto& labels = claim.dimension().labels;
  const auto first = std::ranges::find(labels, label);
  const auto second = first == labels.end() ? first : std::find(first + 1, labels.end(), label);
  if (second == labels.end()) return;
  throw UserError(
      fmt::format("{} repeat the label {}, at {} and {}\n"
                  "  so '{}' cannot be aligned with {}; make the labels unique",
                  claim.title(), in_quotes(label), where_is(claim.dimension(), first - labels.begin()),
                  where_is(claim.dimension(), second - labels.begin()), axis, other.title()));
}

bool have_much_in_common(const Dimension& a, const Dimension& b) {
  return !too_few_match(match_labels(a.labels, b.labels).count, a.labels.size(), b.labels.size());
}

[[noreturn]] void refuse_no_overlap(const Claim& claim, const Claim& other, std::int64_t shared,
                                    const std::string& axis) {
  std::string hint = "inputs are matched by label, so both must use the same kind of name; " +
                     option("labels", axis + "=PATH:COLUMN") + " can give others";
  if (shared > 0) {
    hint += claim.bound->is_observed() ? "\n  if the views really share so few, save them as one h5mu"
                                       : "\n  if so few really are shared, leave the rest out of the file";
  }
  if (claim.bound->is_matrix() && other.bound->is_matrix() &&
      have_much_in_common(claim.bound->array.dimensions[1 - claim.index],
                          other.bound->array.dimensions[1 - other.index])) {
    hint += fmt::format("\n  if both files are the other way round, add {} {}",
                        option("transpose", other.bound->name), option("transpose", claim.bound->name));
  }
  for (const auto& [turned, still] : {std::pair(other, claim), std::pair(claim, other)}) {
    if (!turned.bound->is_matrix()) continue;
    const Dimension& across = turned.bound->array.dimensions[1 - turned.index];
    if (across.numbered || !have_much_in_common(across, still.dimension())) continue;
    hint = fmt::format(
        "the {} of {} do match: {} {}", across.origin, turned.bound->name,
        turned.bound->array.orientation == option("transpose", turned.bound->name) ? "leave out" : "add",
        option("transpose", turned.bound->name));
  }
  throw UserError(fmt::format("{} of '{}' {} common to {} and {}\n  {} are {}\n  {} are {}\n  {}",
                              shared == 0 ? "no label" : "only " + counted(shared, "label"), axis,
                              shared > 1 ? "are" : "is", other.bound->name, claim.bound->name, other.title(),
                              some_of(other.dimension().labels), claim.title(),
                              some_of(claim.dimension().labels), hint));
}

/// Labels that other inputs hardly share are nearly always names of another kind, not new samples.
void check_overlap(const std::vector<Claim>& claims, std::size_t size, const std::string& axis) {
  const Strength strongest = claims[0].strength();
  std::vector<int> definers(size);
  for (const Claim& claim : claims) {
    if (claim.strength() != strongest) continue;
    for (const std::int32_t place : claim.places()) {
      if (place >= 0) ++definers[place];
    }
  }
  for (const Claim& claim : claims) {
    const bool defines = claim.strength() == strongest;
    const auto is_shared = [&](std::int32_t place) {
      return place >= 0 && (!defines || definers[place] > 1);
    };
    const std::int64_t shared = std::ranges::count_if(claim.places(), is_shared);
    const std::size_t own = claim.places().size() - claim.aside().size();
    if (claim.bound->source.empty() || !too_few_match(shared, own, defines ? size - own + shared : size))
      continue;
    if (defines && strongest == Strength::LabelValues) continue;
    const auto other = std::ranges::find_if(claims, [&](const Claim& candidate) {
      return candidate.strength() == strongest && candidate.bound != claim.bound &&
             !candidate.bound->source.empty() &&
             (!defines || claim.bound->array.is_group || !in_one_file(claim, candidate));
    });
    if (other != claims.end()) refuse_no_overlap(claim, *other, shared, axis);
  }
}

/// The claim's places among the labels so far, each of which came from its owner.
Places find_places(const Claim& claim, const std::vector<std::string>& labels,
                   const std::vector<const Claim*>& owners, const std::string& axis) {
  const std::vector<std::string>& own = claim.dimension().labels;
  LabelMatch match = match_labels(own, labels);
  if (match.repeated) {
    const std::int32_t place = match.places[*match.repeated];
    refuse_if_repeated(*owners[place], claim, labels[place], axis);
    refuse_if_repeated(claim, *owners[place], own[*match.repeated], axis);
  }
  std::vector<std::string>& notes = claim.bound->array.notes;
  if (!match.note.empty()) notes.push_back(fmt::format("of '{}', {}", axis, match.note));
  if (match.ambiguous.empty()) return std::move(match.places);
  const std::string fault = fmt::format("could be other spellings of labels of '{}', but not one to one: {}",
                                        axis, some_of(match.ambiguous));
  // Each would become a sample of its own.
  if (claim.strength() == owners[0]->strength()) {
    throw UserError(fmt::format("some of {} {}", claim.title(), fault), "spell them alike in all the files");
  }
  notes.push_back("dropped some that " + fault);
  return std::move(match.places);
}

std::vector<std::string> align_axis(std::vector<Claim> claims, const std::string& axis) {
  std::ranges::stable_sort(claims, {}, &Claim::strength);
  std::vector<std::string> labels;
  std::vector<const Claim*> owners;
  for (auto claim = claims.begin(); claim != claims.end(); ++claim) {
    const Dimension& dimension = claim->dimension();
    const auto twin = std::find_if(claims.begin(), claim,
                                   [&](const Claim& other) { return have_same_rows(*claim, other); });
    if (twin != claim) {
      claim->places() = twin->places();
      continue;
    }
    if (claim != claims.begin() && (dimension.numbered || claims[0].dimension().numbered)) {
      const auto [bare, other] =
          dimension.numbered ? std::pair(*claim, claims[0]) : std::pair(claims[0], *claim);
      throw UserError(
          fmt::format("{} have no labels, so '{}' cannot be aligned with {}\n"
                      "  inputs are matched by label, never by position: add labels to the file",
                      bare.title(), axis, other.title()));
    }
    Places& places = claim->places() = find_places(*claim, labels, owners, axis);
    for (const std::size_t position : claim->aside()) places[position] = -1;
    if (claim->strength() != claims[0].strength()) continue;
    if (labels.empty()) labels.reserve(places.size());
    for (std::size_t i = 0; i < places.size(); ++i) {
      if (places[i] >= 0 || std::ranges::binary_search(claim->aside(), i)) continue;
      places[i] = static_cast<std::int32_t>(labels.size());
      labels.push_back(dimension.labels[i]);
      owners.push_back(&*claim);
    }
  }
  check_overlap(claims, labels.size(), axis);
  return labels;
}

std::vector<std::string> labels_without_data(std::vector<BoundInput>& inputs, const Model& model, Axis axis) {
  const Graph& graph = *model.graph;
  const AxisInfo& info = graph.axes[axis];
  if (info.size > 0) return invent_labels(info.name, info.size);
  const auto defaulted =
      std::ranges::find_if(inputs, [&](const BoundInput& b) { return std::ranges::count(b.axes, axis) > 0; });
  const auto is_axis = [&](Axis other) { return graph.original(other) == axis; };
  if (defaulted != inputs.end()) {
    // A stand-in does no harm among covariates, but it cannot be what the samples are explained by.
    const auto scores = std::ranges::find_if(model.variables, [&](const Variable& variable) {
      return std::ranges::any_of(variable.axes, is_axis) && axis != sample_axis(model) &&
             runs_along(graph, variable.axes, sample_axis(model));
    });
    if (scores != model.variables.end()) {
      throw UserError(fmt::format("the model fits '{}' for each '{}', but no file names any\n  add {}",
                                  scores->name, info.name, option("data", defaulted->name + "=PATH")));
    }
    defaulted->array.notes.push_back(
        fmt::format("no file has labels for '{}', so it has the length 1", info.name));
    return invent_labels(info.name, 1);
  }
  for (const Variable& variable : model.variables) {
    if (std::ranges::none_of(variable.axes, is_axis)) continue;
    throw UserError(
        fmt::format("{}: '{}' has the axis '{}', which no data give a size\n  write axis {} = NUMBER",
                    variable.place, variable.name, info.name, info.name));
  }
  return invent_labels(info.name, 1);
}

}  // namespace

AxisLabels align(std::vector<BoundInput>& inputs, const Model& model) {
  std::vector<std::vector<Claim>> claims(model.axis_count);
  for (BoundInput& bound : inputs) {
    bound.places.resize(bound.axes.size());
    for (std::size_t i = 0; i < bound.axes.size(); ++i) {
      if (!bound.array.dimensions[i].labels.empty())
        claims[bound.axes[i]].push_back({.bound = &bound, .index = i});
    }
  }
  AxisLabels labels(model.axis_count);
  for (Axis axis = 0; axis < model.axis_count; ++axis) {
    if (model.graph->original(axis) != axis) continue;
    labels[axis] = claims[axis].empty() ? labels_without_data(inputs, model, axis)
                                        : align_axis(claims[axis], model.graph->axes[axis].name);
  }
  return labels;
}

}  // namespace famc

#include "runtime/results/store/resume.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <string_view>

#include "compiler/error.hpp"
#include "runtime/data/rows.hpp"
#include "runtime/data/streams/streams.hpp"
#include "runtime/results/store/layout.hpp"
#include "runtime/system/version.hpp"

namespace famc {

namespace {

using Texts = std::map<std::string, std::string>;

std::multiset<std::string_view> contents(const Sources& sources) {
  std::multiset<std::string_view> texts;
  for (const auto& [path, text] : sources.files) texts.insert(text);
  return texts;
}

template <class Number>
std::string text_of(const Number& number) {
  return fmt::to_string(number);
}

template <class Number>
std::string text_of(const std::optional<Number>& number) {
  return number ? text_of(*number) : "not given";
}

/// The options that steer the optimiser's path, as opposed to its length.
Texts steering(const FitOptions& options) {
  Texts texts;
  for_each_option(options, [&](std::string name, const auto& value) {
    std::ranges::replace(name, '_', '-');
    if (!name.ends_with("steps")) texts[option(name)] = text_of(value);
  });
  return texts;
}

void list_changes(const Texts& before, const Texts& now, std::vector<std::string>& obstacles) {
  for (const auto& [name, value] : before) {
    const auto found = now.find(name);
    if (found != now.end() && found->second != value) {
      obstacles.push_back(fmt::format("{} was {}, and is now {}", name, value, found->second));
    }
  }
}

bool same_entries(const Array& a, const Array& b) {
  if (a.sparse.has_value() != b.sparse.has_value()) return false;
  if (a.sparse && (a.sparse->offsets != b.sparse->offsets || a.sparse->columns != b.sparse->columns ||
                   a.sparse->values != b.sparse->values)) {
    return false;
  }
  return a.dense == b.dense && a.codes == b.codes && a.missing.present == b.missing.present &&
         a.missing.holes == b.missing.holes;
}

/// Either may be streamed.
bool same_input(const Problem& before, const Problem& now, std::size_t input) {
  const Array& a = before.data.arrays.at(input);
  const Array& b = now.data.arrays[input];
  if (!a.streamed && !b.streamed) return same_entries(a, b);
  const std::vector<std::int64_t> shape = sizes_of(*now.model.graph, now.model.inputs[input].axes);
  if (shape != sizes_of(*before.model.graph, before.model.inputs[input].axes)) return false;
  const std::int64_t length = std::min(run_length(a, shape[0], shape[1]), run_length(b, shape[0], shape[1]));
  for (std::int64_t first = 0; first < shape[0]; first += length) {
    std::vector<std::int64_t> rows(std::min(length, shape[0] - first));
    std::iota(rows.begin(), rows.end(), first);
    if (!same_entries(take_rows(a, shape, 0, rows), take_rows(b, shape, 0, rows))) return false;
  }
  return true;
}

void list_problem_changes(const Problem& before, const Problem& now, std::vector<std::string>& obstacles) {
  if (contents(before.sources) != contents(now.sources))
    obstacles.emplace_back("the model's text has changed");
  if (before.choices.instances != now.choices.instances || before.choices.unbound != now.choices.unbound) {
    obstacles.emplace_back("the names given to " + option("data") + ", or their order, have changed");
  }
  if (joint_guides(before.model) != joint_guides(now.model))
    obstacles.emplace_back("other latents have joint guides; see " + option("guide"));
  list_changes(before.model.options, now.model.options, obstacles);
  // The data of two different models cannot be compared.
  if (!obstacles.empty()) return;
  for (std::size_t axis = 0; axis < now.data.labels.size(); ++axis) {
    if (before.data.labels.at(axis) == now.data.labels[axis] ||
        now.model.growing.contains(static_cast<Axis>(axis)))
      continue;
    obstacles.push_back(fmt::format("the labels of '{}' have changed", now.model.graph->axes[axis].name));
  }
  for (std::size_t input = 0; input < now.data.arrays.size(); ++input) {
    if (same_input(before, now, input)) continue;
    obstacles.push_back(fmt::format("the values of '{}' have changed", now.model.inputs[input].name));
  }
}

}  // namespace

std::vector<std::string> obstacles_to_resuming(const Result& saved, const Problem& problem,
                                               const FitOptions& options) {
  if (saved.famc_version != version()) {
    return {fmt::format("it was made by famc {}, and this is famc {}", saved.famc_version, version())};
  }
  std::vector<std::string> obstacles;
  list_problem_changes(saved.problem, problem, obstacles);
  list_changes(steering(saved.options), steering(options), obstacles);
  if (saved.options.steps.has_value() != options.steps.has_value()) {
    obstacles.push_back(fmt::format("{} was {}, and is now {}", option("steps"), text_of(saved.options.steps),
                                    text_of(options.steps)));
  } else if (options.steps && *options.steps < saved.fit.steps) {
    obstacles.push_back(fmt::format("it has taken {} steps, more than {}", saved.fit.steps,
                                    option("steps", text_of(options.steps))));
  }
  return obstacles;
}

}  // namespace famc

// Prints a model's inputs as famc has bound them, for tests that compare them with other programs' readings.
//
//   famc_dump MODEL [NAME=SOURCE | --transpose NAME | --drop-incomplete AXIS | --stream | --time |
//                    --keep AXIS=SOURCE | --most-variable AXIS=N | --labels AXIS=SOURCE]...
//
// Each input takes three lines: its name, storage and labels as a Python tuple; the row-major positions of
// the entries that are not zero; and their values. With --time, only the seconds taken are printed. With
// --stream, or under mpirun, all that can be streamed is, in the shortest runs.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <chrono>
#include <cmath>

#include "compiler/error.hpp"
#include "runtime/data/problem.hpp"
#include "runtime/data/rows.hpp"
#include "runtime/system/memory.hpp"
#include "runtime/system/team.hpp"

namespace {

using Labels = std::vector<std::vector<std::string>>;

bool is_missing(const famc::Missing& missing, const Labels& labels, std::int64_t position) {
  std::int64_t rest = position;
  for (std::size_t side = missing.present.size(); side-- > 0; rest /= std::ssize(labels[side])) {
    if (!missing.present[side].empty() && missing.present[side][rest % std::ssize(labels[side])] == 0)
      return true;
  }
  return std::ranges::binary_search(missing.holes, position);
}

void print(const famc::Input& input, const famc::Array& array, const famc::Dataset& data) {
  Labels labels;
  for (const famc::Axis axis : input.axes) labels.push_back(data.labels[axis]);
  if (!array.codes.empty()) labels.push_back(data.labels[input.label_axis]);
  std::int64_t entries = 1;
  for (const auto& side : labels) entries *= std::ssize(side);

  std::vector<float> dense(array.dense.begin(), array.dense.end());
  dense.resize(entries);
  for (std::size_t row = 0; row < array.codes.size(); ++row)
    dense[row * labels[1].size() + array.codes[row]] = 1;
  for (std::size_t row = 0; array.sparse && row < labels[0].size(); ++row) {
    for (std::int64_t i = array.sparse->offsets[row]; i < array.sparse->offsets[row + 1]; ++i) {
      dense[row * labels[1].size() + array.sparse->columns[i]] = array.sparse->values[i];
    }
  }
  std::vector<std::int64_t> positions;
  std::vector<float> values;
  for (std::int64_t position = 0; position < entries; ++position) {
    const bool missing = is_missing(array.missing, labels, position);
    famc::require(!missing || dense[position] == 0, "a missing entry is zero");
    if (!missing && dense[position] == 0) continue;
    positions.push_back(position);
    values.push_back(missing ? NAN : dense[position]);
  }
  fmt::print("({:?}, {:?}, {})\n{}\n{}\n", input.name, array.sparse ? "sparse" : "dense", labels,
             fmt::join(positions, " "), fmt::join(values, " "));
}

std::pair<std::string, std::string> split(const std::string& word) {
  return {word.substr(0, word.find('=')), word.substr(word.find('=') + 1)};
}

void print_all(const famc::Problem& problem) {
  fmt::print(stderr, "{}", famc::Phrase(famc::describe_inputs(problem.inputs)).text());
  const famc::Dataset data = famc::in_memory(problem.model, problem.data);
  for (std::size_t i = 0; i < problem.model.inputs.size(); ++i) {
    if (problem.model.inputs[i].used) print(problem.model.inputs[i], data.arrays[i], data);
  }
}

}  // namespace

int main(int count, char** words) try {
  const std::vector<std::string> arguments(words + 1, words + count);
  famc::team::join();
  const bool streams = std::ranges::count(arguments, "--stream") > 0;
  const famc::InContext in({.memory = streams ? std::optional<std::int64_t>(0) : std::nullopt,
                            .held_by_others = 0,
                            .has_ranks = true});
  famc::Inputs options{.may_stream = streams || famc::team::size() > 1};
  bool time_only = false;
  for (std::size_t i = 1; i < arguments.size(); ++i) {
    const std::string& word = arguments[i];
    if (word == "--time") {
      time_only = true;
    } else if (word == "--stream") {
      continue;
    } else if (word == "--keep" || word == "--most-variable" || word == "--labels") {
      (word == "--keep"     ? options.keep
       : word == "--labels" ? options.labels
                            : options.most_variable)
          .push_back(split(arguments.at(++i)));
    } else if (word.starts_with("--")) {
      (word == "--transpose" ? options.transposes : options.drop_incomplete).push_back(arguments.at(++i));
    } else {
      options.bindings.push_back(split(word));
    }
  }
  const auto start = std::chrono::steady_clock::now();
  const famc::Problem problem = famc::load_problem(famc::load_sources(arguments.at(0)), {}, options);
  if (time_only) {
    fmt::print("{}\n", std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    return 0;
  }
  famc::team::lead([&] { print_all(problem); });
  famc::team::leave();
  return 0;
} catch (const famc::UserError& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 2;
} catch (const std::runtime_error& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}

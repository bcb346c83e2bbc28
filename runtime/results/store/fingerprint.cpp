#include "runtime/results/store/fingerprint.hpp"

#include <fmt/ranges.h>

#include "compiler/model/guide_parts.hpp"
#include "runtime/data/streams/streams.hpp"
#include "runtime/results/store/layout.hpp"
#include "runtime/system/keys.hpp"
#include "runtime/system/version.hpp"

namespace famc {
namespace {

/// Row by row, so that it is the same however the rows are cut into runs.
std::uint64_t add_entries(const Array& rows, std::size_t width, std::uint64_t key) {
  for (std::size_t at = 0; at < rows.dense.size(); at += width)
    key = mix_keys(key, hash_of(std::span(rows.dense).subspan(at, width)));
  if (!rows.sparse) return key;
  const SparseRows& matrix = *rows.sparse;
  for (std::size_t row = 0; row + 1 < matrix.offsets.size(); ++row) {
    const std::int64_t count = matrix.offsets[row + 1] - matrix.offsets[row];
    key = mix_keys(key, hash_of(std::span(matrix.columns).subspan(matrix.offsets[row], count)));
    key = mix_keys(key, hash_of(std::span(matrix.values).subspan(matrix.offsets[row], count)));
  }
  return key;
}

}  // namespace

std::uint64_t fingerprint(const Problem& problem, const FitOptions& options, std::uint64_t key) {
  const auto add = [&](const auto& values) { key = mix_keys(key, hash_of(values)); };
  add(std::string(version()));
  for (const auto& [path, text] : problem.sources.files) add(text);
  add(fmt::format("{} {} {}", problem.model.options, problem.choices.instances, joint_guides(problem.model)));
  for_each_option(options, [&](const char*, const auto& value) {
    if constexpr (requires { value.has_value(); }) {
      add(value ? fmt::to_string(*value) : std::string());
    } else {
      add(fmt::to_string(value));
    }
  });
  for (const auto& labels : problem.data.labels) std::ranges::for_each(labels, add);
  const Graph& graph = *problem.model.graph;
  for (std::size_t input = 0; input < problem.data.arrays.size(); ++input) {
    const Array& array = problem.data.arrays[input];
    const std::vector<Axis>& axes = problem.model.inputs[input].axes;
    const std::int64_t width = axes.empty() ? 1 : graph.size(axes.back());
    const auto add_run = [&](std::int64_t, const Array& run) { key = add_entries(run, width, key); };
    array.streamed ? for_each_run(array, graph.size(axes[0]), width, add_run) : add_run(0, array);
    add(array.codes);
    add(array.missing.holes);
    std::ranges::for_each(array.missing.present, add);
  }
  return key;
}

}  // namespace famc

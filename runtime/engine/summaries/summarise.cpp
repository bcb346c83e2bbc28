#include "runtime/engine/summaries/summarise.hpp"

#include "compiler/batching/samples.hpp"
#include "runtime/engine/summaries/block_summaries.hpp"
#include "runtime/system/memory.hpp"
#include "runtime/system/team.hpp"

namespace famc {
namespace {

using Summaries = BlockSummaries::Summaries;

/// Work on more than this is done in blocks, whatever the memory. Less than the second is never worth asking
/// about.
constexpr double most_bytes_at_once = 2.5e8;
constexpr double negligible_bytes = 5e6;

bool suits_blocks(const Model& model, const Dataset& data, const std::vector<Request>& requests) {
  const Axis samples = sample_axis(model);
  if (samples == no_axis) return false;
  const double each = bytes_per_sample(model, data, samples);
  const double bytes =
      result_bytes(model, requests) + (each * static_cast<double>(model.graph->size(samples)));
  if (!is_streamed(data)) {
    if (bytes < negligible_bytes) return false;
    if (!team::any(bytes > std::min(most_bytes_at_once, room_for(Work::Summarise)))) return false;
  }
  return !find_tie(model, samples) && std::ranges::none_of(requests, [&](const Request& request) {
    const std::size_t side = side_of(*model.graph, request.axes, samples);
    return pairs_samples(request.value, samples) ||
           (side < request.axes.size() && request.axes[side] != samples);
  });
}

Summaries summarise_at_once(Model& model, const Dataset& data, const Posterior& posterior,
                            const std::vector<Request>& requests) {
  if (is_streamed(data)) return summarise_at_once(model, in_memory(model, data), posterior, requests);
  Graph& graph = *model.graph;
  const BoundData bound(model, data);
  const SummaryFormulas formulas(model, bound.leaves, requests);
  Device device(graph, bound.tensors);
  const std::vector<Executable> programs = load_with_setup(
      device,
      lower_with_setup(graph, {{formulas.exact}, {formulas.sampled, 10000}, {formulas.responding, 50}}));
  for_each_part(formulas.guides, posterior, [&](Node leaf, const auto& entries) {
    if (!entries.empty()) device.upload(leaf, entries);
  });
  device.run(programs[0]);
  formulas.average(device, programs[1], formulas.sampled);
  formulas.respond(
      device, programs[2], formulas.responding,
      [&](Node, const Response& response, std::int64_t draw, const Response::Entry& entry) {
        return response.read(draw, entry);
      },
      [&](Node leaf, const std::vector<float>& entries) { device.upload(leaf, entries); });
  Summaries summaries;
  for (std::size_t i = 0; i < requests.size(); ++i)
    summaries.push_back(formulas.finish(i, [&](Node leaf) { return device.download(leaf); }));
  return summaries;
}

}  // namespace

Summaries summarise(Model& model, const Dataset& data, const Posterior& posterior,
                    const std::vector<Request>& requests) {
  if (!suits_blocks(model, data, requests)) return summarise_at_once(model, data, posterior, requests);
  BlockSummaries blocks(model, data, posterior, requests);
  if (!blocks.is_possible()) return summarise_at_once(model, data, posterior, requests);
  const Graph& graph = *model.graph;
  Summaries along(requests.size());
  Summaries all = blocks.run([&](const Window& window, std::int64_t length, Summaries& found) {
    for (std::size_t i = 0; i < found.size(); ++i) {
      if (found[i].empty()) continue;
      const std::vector<Axis>& axes = requests[i].axes;
      along[i].resize(static_cast<std::size_t>(graph.volume(Axes(axes))));
      put_rows(found[i], length, window.skipped, window.rows, sizes_of(graph, axes),
               side_of(graph, axes, sample_axis(model)), along[i]);
    }
  });
  for (std::size_t i = 0; i < all.size(); ++i) {
    if (!along[i].empty()) all[i] = std::move(along[i]);
  }
  return all;
}

void summarise_by_rows(Model& model, const Dataset& data, const Posterior& posterior,
                       const std::vector<Request>& requests, const RowsSink& sink) {
  const auto starts_with_samples = [&](const Request& request) {
    return !request.axes.empty() && request.axes[0] == sample_axis(model);
  };
  if (std::ranges::all_of(requests, starts_with_samples) && suits_blocks(model, data, requests)) {
    if (BlockSummaries blocks(model, data, posterior, requests); blocks.is_possible()) {
      blocks.run([&](const Window& window, std::int64_t length, Summaries& found) {
        for (std::vector<float>& entries : found)
          entries.resize(entries.size() / length * window.rows.size());
        sink(window.rows.front(), found);
      });
      return;
    }
  }
  Summaries all = summarise(model, data, posterior, requests);
  sink(0, all);
}

}  // namespace famc

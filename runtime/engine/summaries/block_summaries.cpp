#include "runtime/engine/summaries/block_summaries.hpp"

#include "compiler/batching/samples.hpp"
#include "compiler/batching/totals.hpp"
#include "runtime/engine/device/arrays.hpp"
#include "runtime/system/team.hpp"

namespace famc {
namespace {

/// The lists of outputs that come before those of the passes.
enum Place : std::uint8_t { SharedExact, SharedSampled, RowsExact, RowsSampled, FirstPass };

BlockModel make_block(const Excerpts& excerpts, const Model& model, const Dataset& data,
                      const std::vector<Request>& requests) {
  Partition partition{.rows = excerpts.rows()};
  const double more_bytes = result_bytes(model, requests) / static_cast<double>(partition.rows);
  partition.fit_blocks(longest_block(model, data, excerpts.samples(), more_bytes));
  std::vector<Node> values;
  values.reserve(requests.size());
  for (const Request& request : requests) values.push_back(request.value);
  return {excerpts, partition, values};
}

std::vector<Request> for_block(const BlockModel& block, std::vector<Request> requests) {
  for (std::size_t i = 0; i < requests.size(); ++i)
    requests[i].value = weigh_sums(block.carried[i], block.weights);
  return requests;
}

}  // namespace

BlockSummaries::BlockSummaries(Model& model, const Dataset& data, const Posterior& posterior,
                               const std::vector<Request>& requests)
    : posterior_(posterior),
      excerpts_(model, data),
      block_(make_block(excerpts_, model, data, requests)),
      formulas_(block_.model, block_.data.leaves, for_block(block_, requests)) {}

bool BlockSummaries::is_possible() const {
  return std::ranges::none_of(reachable(kernel::values_of(formulas_.sampled)), [&](Node node) {
    return sums_along(node, block_.samples) && node->has(Role::Noise);
  });
}

BlockSummaries::Summaries BlockSummaries::run(const Sink& sink) {
  Graph& graph = *block_.model.graph;
  Outputs all = formulas_.exact;
  all.insert(all.end(), formulas_.sampled.begin(), formulas_.sampled.end());
  const std::vector<Pass> passes = extract_totals(graph, all, block_.samples);
  std::vector<Outputs> lists(FirstPass);
  for (std::size_t i = 0; i < all.size(); ++i) {
    const Place exact = all[i].target->axes.has(block_.samples) ? RowsExact : SharedExact;
    lists[exact + (i < formulas_.exact.size() ? 0 : 1)].push_back(all[i]);
  }
  for (const Pass& pass : passes) lists.push_back(pass.each_block);
  std::vector<kernel::Program> programs;
  programs.reserve(lists.size());
  for (const Outputs& list : lists)
    programs.emplace_back(kernel::lower(graph, list, host_target())).runs = 1000;
  const std::vector<Executable> executables = runner_.load(programs);
  for_each_part(formulas_.guides, posterior_, [&](Node leaf, const std::vector<float>& entries) {
    if (!entries.empty() && !runner_.is_per_block(leaf->tensor)) runner_.upload(leaf, entries);
  });

  for (std::size_t i = 0; i < passes.size(); ++i) {
    sweep(runner_.per_block(programs[FirstPass + i]), [&](const Window&, const std::vector<Block>&) {
      runner_.run(executables[FirstPass + i]);
      runner_.add_parts(passes[i].totals);
    });
    runner_.deliver(passes[i].totals, 1);
  }
  const BlockRunner::Buffers buffers =
      runner_.per_block(programs[RowsSampled], runner_.per_block(programs[RowsExact]));
  const Partition& partition = block_.partition;
  sweep(buffers, [&](const Window& window, const std::vector<Block>& memory) {
    runner_.run(executables[RowsExact]);
    formulas_.average(runner_, executables[RowsSampled], lists[RowsSampled],
                      static_cast<double>(partition.rows) / static_cast<double>(partition.length));
    Summaries found = results(true, [&](Node leaf) {
      const auto place = std::ranges::find(buffers, leaf->tensor, &kernel::Buffer::tensor) - buffers.begin();
      return row_major(graph, leaf->tensor, memory[place].as<float>());
    });
    sink(window, partition.length, found);
  });
  runner_.run(executables[SharedExact]);
  formulas_.average(runner_, executables[SharedSampled], lists[SharedSampled]);
  return results(false, [&](Node leaf) { return runner_.download(leaf); });
}

void BlockSummaries::sweep(const BlockRunner::Buffers& buffers,
                           const std::function<void(const Window&, const std::vector<Block>&)>& work) {
  if (buffers.empty()) return;
  runner_.read_through(
      block_.partition.windows_of(team::rank()), buffers, [&](const Window& window, HostData& data) {
        for_each_part(formulas_.guides, posterior_, [&](Node leaf, const std::vector<float>& entries) {
          if (std::ranges::count(buffers, leaf->tensor, &kernel::Buffer::tensor) > 0)
            data.tensors[leaf->tensor] = {.dense =
                                              data.dense.emplace_back(block_.take(leaf, entries, window))};
        });
        const std::vector<Block> memory = runner_.pack(buffers, data);
        runner_.attach(window, buffers, memory);
        work(window, memory);
      });
}

BlockSummaries::Summaries BlockSummaries::results(
    bool along_samples, const std::function<std::vector<float>(Node)>& entries_of) const {
  Summaries found(formulas_.results.size());
  for (std::size_t i = 0; i < found.size(); ++i) {
    const Node leaf = formulas_.results[i];
    if (leaf->axes.has(block_.samples) == along_samples) found[i] = formulas_.finish(i, entries_of(leaf));
  }
  return found;
}

double result_bytes(const Model& model, const std::vector<Request>& requests) {
  double entries = 0;
  for (const Request& request : requests) entries += model.graph->volume(Axes(request.axes));
  return entries * sizeof(float);
}

}  // namespace famc

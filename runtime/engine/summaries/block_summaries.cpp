#include "runtime/engine/summaries/block_summaries.hpp"

#include "compiler/batching/samples.hpp"
#include "compiler/batching/totals.hpp"
#include "runtime/engine/device/arrays.hpp"
#include "runtime/system/team.hpp"

namespace famc {
namespace {

/// Of the lists of outputs that follow the passes.
enum Place : std::uint8_t {
  SharedExact,
  SharedSampled,
  SharedResponding,
  RowsExact,
  RowsSampled,
  RowsResponding,
  PlaceCount
};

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
      requests_(requests.size()),
      excerpts_(model, data),
      block_(make_block(excerpts_, model, data, requests)),
      formulas_(block_.model, block_.data.leaves, for_block(block_, requests)) {}

bool BlockSummaries::is_possible() const {
  return std::ranges::none_of(reachable(kernel::values_of(outputs())), [&](Node node) {
    return sums_along(node, block_.samples) && (node->has(Role::Noise) || formulas_.follows_a_draw(node));
  });
}

Outputs BlockSummaries::outputs() const {
  Outputs all = formulas_.exact;
  all.insert(all.end(), formulas_.sampled.begin(), formulas_.sampled.end());
  all.insert(all.end(), formulas_.responding.begin(), formulas_.responding.end());
  return all;
}

void BlockSummaries::respond(const Executable& program, const Outputs& outputs, const Window& window,
                             const std::function<float*(Node)>& memory_of) {
  const Graph& graph = *block_.model.graph;
  const auto read = [&](Node leaf, const Response& response, std::int64_t draw,
                        const Response::Entry& entry) {
    if (!runner_.is_per_block(leaf->tensor)) return response.read(draw, entry);
    const std::vector<Axis>& axes = tensor_of(leaf).axes;
    const Axes later(std::vector(std::ranges::find(axes, block_.samples) + 1, axes.end()));
    return response.read(draw, entry, window.filled(block_.partition.length), block_.partition.rows,
                         static_cast<std::int64_t>(graph.volume(later)));
  };
  formulas_.respond(runner_, program, outputs, read, [&](Node leaf, const std::vector<float>& entries) {
    runner_.is_per_block(leaf->tensor) ? lay_out(graph, leaf->tensor, entries, memory_of(leaf))
                                       : runner_.upload(leaf, entries);
  });
}

BlockSummaries::Summaries BlockSummaries::run(const Sink& sink) {
  Graph& graph = *block_.model.graph;
  Outputs all = outputs();
  const std::vector<Pass> passes = extract_totals(graph, all, block_.samples);
  std::vector<Outputs> lists(PlaceCount);
  for (std::size_t i = 0; i < all.size(); ++i) {
    const Place exact = all[i].target->axes.has(block_.samples) ? RowsExact : SharedExact;
    const std::size_t sampled = formulas_.exact.size();
    lists[exact + (i < sampled ? 0 : i < sampled + formulas_.sampled.size() ? 1 : 2)].push_back(all[i]);
  }
  const auto lower = [&](const Outputs& list) {
    kernel::Program program = kernel::lower(graph, list, host_target());
    program.runs = 1000;
    return program;
  };
  for_each_part(formulas_.guides, posterior_, [&](Node leaf, const std::vector<float>& entries) {
    if (!entries.empty() && !runner_.is_per_block(leaf->tensor)) runner_.upload(leaf, entries);
  });

  // One at a time, so that only one holds its working arrays.
  for (const Pass& pass : passes) {
    const kernel::Program program = lower(pass.each_block);
    const Executable executable = runner_.load({program})[0];
    sweep(runner_.per_block(program), [&](const Window&, const std::vector<Block>&) {
      runner_.run(executable);
      runner_.add_parts(pass.totals);
    });
    runner_.deliver(pass.totals, 1);
  }
  std::vector<kernel::Program> programs(lists.size());
  std::ranges::transform(lists, programs.begin(), lower);
  const std::vector<Executable> executables = runner_.load(programs);
  BlockRunner::Buffers buffers;
  for (const Place place : {RowsExact, RowsSampled, RowsResponding})
    buffers = runner_.per_block(programs[place], buffers);
  const Partition& partition = block_.partition;
  sweep(buffers, [&](const Window& window, const std::vector<Block>& memory) {
    runner_.run(executables[RowsExact]);
    formulas_.average(runner_, executables[RowsSampled], lists[RowsSampled],
                      static_cast<double>(partition.rows) / static_cast<double>(partition.length));
    const auto memory_of = [&](Node leaf) {
      return memory[std::ranges::find(buffers, leaf->tensor, &kernel::Buffer::tensor) - buffers.begin()]
          .as<float>();
    };
    respond(executables[RowsResponding], lists[RowsResponding], window, memory_of);
    Summaries found =
        results(true, [&](Node leaf) { return row_major(graph, leaf->tensor, memory_of(leaf)); });
    sink(window, partition.length, found);
  });
  runner_.run(executables[SharedExact]);
  formulas_.average(runner_, executables[SharedSampled], lists[SharedSampled]);
  respond(executables[SharedResponding], lists[SharedResponding], {}, {});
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
  Summaries found(requests_);
  for (std::size_t i = 0; i < found.size(); ++i) {
    if (formulas_.axes_of(i).has(block_.samples) == along_samples) found[i] = formulas_.finish(i, entries_of);
  }
  return found;
}

double result_bytes(const Model& model, const std::vector<Request>& requests) {
  double entries = 0;
  for (const Request& request : requests)
    entries += model.graph->volume(Axes(request.axes)) * (request.response ? 2 : 1);
  return entries * sizeof(float);
}

}  // namespace famc

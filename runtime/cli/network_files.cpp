#include "runtime/cli/network_files.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "runtime/cli/table.hpp"
#include "runtime/system/atomic_file.hpp"

namespace famc {
namespace {

using Names = std::vector<std::string>;

std::string number(double value) {
  return std::isnan(value) ? "NA" : fmt::to_string(static_cast<float>(value));
}

std::string matrix_tsv(const std::string& corner, const Names& rows, const Names& columns,
                       const std::vector<double>& values) {
  std::string text = field(corner);
  for (const std::string& column : columns) text += '\t' + field(column);
  auto value = values.begin();
  for (const std::string& row : rows) {
    text += '\n' + field(row);
    for (std::size_t column = 0; column < columns.size(); ++column) (text += '\t') += number(*value++);
  }
  return text + '\n';
}

/// Appends the names that `all` lacks, and returns the place of each of `names` in it.
std::vector<std::size_t> merge_names(Names& all, const Names& names) {
  std::map<std::string, std::size_t> index;
  for (const std::string& name : all) index.emplace(name, index.size());
  std::vector<std::size_t> places;
  for (const std::string& name : names) {
    const auto [entry, is_new] = index.emplace(name, all.size());
    if (is_new) all.push_back(name);
    places.push_back(entry->second);
  }
  return places;
}

}  // namespace

InferredNetwork summarise_network(Problem& problem, const Posterior& posterior) {
  InferredNetwork network{.means = prior_of(problem), .sds = edge_summary(problem, posterior, Statistic::Sd)};
  network.prior = std::exchange(network.means.values, edge_summary(problem, posterior, Statistic::Mean));
  network.effects.assign(network.prior.size(), NAN);
  if (const auto effect = edge_request(problem.model, "effect", Statistic::Mean))
    std::ranges::copy(summarise(problem.model, problem.data, posterior, {*effect})[0],
                      network.effects.begin());
  return network;
}

InferredNetwork consensus(const std::vector<InferredNetwork>& networks) {
  if (networks.size() == 1) return networks[0];
  InferredNetwork all;
  for (const InferredNetwork& network : networks) {
    merge_names(all.means.genes, network.means.genes);
    merge_names(all.means.tfs, network.means.tfs);
  }
  std::vector<double> counts(all.means.genes.size() * all.means.tfs.size());
  std::vector<double>& means = all.means.values;
  means = all.sds = all.effects = all.prior = counts;
  for (const InferredNetwork& network : networks) {
    const std::vector<std::size_t> tfs = merge_names(all.means.tfs, network.means.tfs);
    std::size_t own = 0;
    for (const std::size_t gene : merge_names(all.means.genes, network.means.genes)) {
      for (const std::size_t tf : tfs) {
        const std::size_t cell = (gene * all.means.tfs.size()) + tf;
        ++counts[cell];
        means[cell] += network.means.values[own];
        all.sds[cell] += std::pow(network.means.values[own], 2) + std::pow(network.sds[own], 2);
        all.effects[cell] += network.effects[own];
        all.prior[cell] = network.prior[own++];
      }
    }
  }
  for (std::size_t cell = 0; cell < counts.size(); ++cell) {
    means[cell] /= counts[cell];
    all.effects[cell] /= counts[cell];
    all.sds[cell] = std::sqrt(std::max((all.sds[cell] / counts[cell]) - std::pow(means[cell], 2), 0.0));
  }
  return all;
}

void write_edges(const std::filesystem::path& folder, const InferredNetwork& network, std::int64_t top) {
  const auto& [genes, tfs, means] = network.means;
  replace_text(folder / "scores.tsv", matrix_tsv("gene", genes, tfs, means));

  std::vector<std::pair<double, std::size_t>> order;
  for (std::size_t cell = 0; cell < means.size(); ++cell) {
    if (!std::isnan(means[cell])) order.emplace_back(-means[cell], cell);
  }
  const auto end = order.begin() + std::min(top, std::ssize(order));
  std::ranges::partial_sort(order, end);
  order.erase(end, order.end());
  std::string text = "tf\tgene\tscore\tsd\tsign\teffect\tin_prior\n";
  for (const auto& [negated, cell] : order) {
    const double effect = network.effects[cell];
    text += fmt::format("{}\t{}\t{}\t{}\t{}\t{}\t{:d}\n", field(tfs[cell % tfs.size()]),
                        field(genes[cell / tfs.size()]), number(means[cell]), number(network.sds[cell]),
                        number(effect == 0 ? 0 : effect / std::abs(effect)), number(effect),
                        network.prior[cell] != 0);
  }
  replace_text(folder / "edges.tsv", text);
}

void write_activity(const std::filesystem::path& folder, Problem& problem, const Posterior& posterior) {
  const Graph& graph = *problem.model.graph;
  const auto activity = std::ranges::find(problem.model.quantities, "activity", &Quantity::name);
  if (activity == problem.model.quantities.end() || activity->axes.size() != 2) return;
  std::vector<TableAxis> axes;
  for (const Axis axis : activity->axes)
    axes.push_back({graph.axes[axis].name, problem.data.labels[graph.original(axis)]});
  save_table(folder / "activity.tsv", [&](const Sink& sink) {
    summarise_by_rows(problem.model, problem.data, posterior, {{activity->value, activity->axes}},
                      [&](std::int64_t first, const auto& found) {
                        print_table(activity->name, axes, found[0], false, sink, first);
                      });
  });
}

}  // namespace famc

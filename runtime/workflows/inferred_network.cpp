#include "runtime/workflows/inferred_network.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "runtime/results/store/kept_summaries.hpp"

namespace famc {
namespace {

using Names = std::vector<std::string>;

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

InferredNetwork summarise_network(const Result& result) {
  Ranking ranking = rank_edges(result);
  InferredNetwork network{.means = prior_of(result.problem),
                          .sds = std::move(ranking.sds),
                          .effects = edge_effects(result),
                          .supports = std::move(ranking.supports)};
  network.prior = std::exchange(network.means.values, std::move(ranking.means));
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
  means = all.sds = all.effects = all.prior = all.supports = counts;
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
        all.supports[cell] += network.supports[own];
        all.prior[cell] = network.prior[own++];
      }
    }
  }
  for (std::size_t cell = 0; cell < counts.size(); ++cell) {
    means[cell] /= counts[cell];
    all.effects[cell] /= counts[cell];
    all.supports[cell] /= counts[cell];
    all.sds[cell] = std::sqrt(std::max((all.sds[cell] / counts[cell]) - std::pow(means[cell], 2), 0.0));
  }
  return all;
}

std::string scores_tsv(const InferredNetwork& network) {
  const auto& [genes, tfs, means] = network.means;
  std::string text = "gene";
  for (const std::string& tf : tfs) text += '\t' + field(tf);
  for (std::size_t cell = 0; cell < means.size(); ++cell) {
    if (cell % tfs.size() == 0) text += '\n' + field(genes[cell / tfs.size()]);
    (text += '\t') += std::isnan(means[cell]) ? "NA" : fmt::to_string(static_cast<float>(means[cell]));
  }
  return text + '\n';
}

Table edge_table(const InferredNetwork& network, std::int64_t top) {
  const auto& [genes, tfs, means] = network.means;
  std::vector<std::pair<double, std::size_t>> order;
  for (std::size_t cell = 0; cell < means.size(); ++cell) {
    if (!std::isnan(means[cell])) order.emplace_back(-means[cell], cell);
  }
  const auto end = order.begin() + std::min(top, std::ssize(order));
  std::ranges::partial_sort(order, end);
  order.erase(end, order.end());
  // What rounding leaves of the effect on a constant gene.
  constexpr double least_effect = 1e-6;
  const auto sign_of = [](double x) { return x == 0 ? 0 : x / std::abs(x); };
  Table table{{"tf", "gene", "score", "sd", "sign", "effect", "support", "in_prior", "prior_sign"}};
  for (const auto& [negated, cell] : order) {
    const double effect = network.effects[cell];
    table.rows.push_back({tfs[cell % tfs.size()],
                          genes[cell / tfs.size()],
                          {means[cell], 9},
                          network.sds[cell],
                          sign_of(std::abs(effect) < least_effect ? 0 : effect),
                          effect,
                          network.supports[cell],
                          network.prior[cell] != 0 ? 1.0 : 0.0,
                          sign_of(network.prior[cell])});
  }
  return table;
}

}  // namespace famc

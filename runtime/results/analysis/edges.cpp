#include "runtime/results/analysis/edges.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <numeric>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "compiler/error.hpp"
#include "runtime/data/annotations.hpp"
#include "runtime/data/fields.hpp"
#include "runtime/data/read.hpp"
#include "runtime/data/sparse_rows.hpp"
#include "runtime/data/text/layout.hpp"
#include "runtime/system/context.hpp"
#include "runtime/system/keys.hpp"
#include "runtime/system/wording.hpp"

namespace famc {
namespace {

using Names = std::vector<std::string>;

/// The readers keep 32 bits, which would tie scores such as 1 - 1e-9 and 1 - 1e-10. This reads the rest.
void restore_digits(const LabelledArray& table, std::vector<double>& values) {
  const std::vector<std::int64_t>& rows = table.dimensions[0].lines;
  const std::size_t width = table.dimensions[1].labels.size();
  LineReader lines(table.path, nullptr);
  const char separator = find_layout(lines, {}).separator;
  for (std::size_t row = 0; !lines.block().empty(); lines.advance()) {
    for (const Line& line : lines.block()) {
      if (row == rows.size() || line.number != rows[row]) continue;
      const Names fields = split_fields(line.text, separator);
      for (std::size_t column = 0; column < width && column + 1 < fields.size(); ++column) {
        const double precise = std::strtod(fields[column + 1].c_str(), nullptr);
        double& value = values[(row * width) + column];
        if (static_cast<float>(precise) == value) value = precise;
      }
      ++row;
    }
  }
}

void refuse_repeats(const std::string& path, const Names& names) {
  std::unordered_set<std::string> met;
  for (const std::string& name : names) {
    if (!met.insert(name).second) throw UserError(fmt::format("{}: {} occurs twice", path, in_quotes(name)));
  }
}

/// For each of `wanted`, its place in `names` or -1.
struct Match {
  Match(const Names& names, const Names& wanted) {
    std::unordered_map<std::string_view, std::int64_t> index;
    for (std::int64_t place = 0; place < std::ssize(names); ++place) index.emplace(names[place], place);
    for (const std::string& name : wanted) {
      const auto found = index.find(name);
      places.push_back(found == index.end() ? -1 : found->second);
      count += found == index.end() ? 0 : 1;
    }
  }

  std::vector<std::int64_t> places;
  std::int64_t count = 0;
};

/// 0, 1, 2, ... in the order of the keys.
std::vector<std::size_t> order_by(const std::vector<std::uint64_t>& keys) {
  std::vector<std::size_t> order(keys.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t place) { return keys[place]; });
  return order;
}

}  // namespace

EdgeMatrix read_edges(const std::string& source, double absent) {
  const LabelledArray array =
      read_array(source, {.axes = {"gene", "tf"}, .absent = static_cast<float>(absent)});
  EdgeMatrix matrix{array.dimensions[0].labels, array.dimensions[1].labels};
  refuse_repeats(array.path, matrix.genes);
  refuse_repeats(array.path, matrix.tfs);
  const Entries<float> values = array.sparse ? to_dense(*array.sparse, matrix.tfs.size()) : array.dense;
  matrix.values.assign(values.begin(), values.end());
  if (!array.dimensions[0].lines.empty() && std::filesystem::is_regular_file(source))
    restore_digits(array, matrix.values);
  std::ranges::replace_if(matrix.values, [](double value) { return std::isnan(value); }, absent);
  return matrix;
}

std::vector<double> align_edges(const EdgeMatrix& from, const EdgeMatrix& onto, double absent) {
  Match genes(from.genes, onto.genes);
  Match tfs(from.tfs, onto.tfs);
  std::int64_t gene_stride = std::ssize(from.tfs);
  std::int64_t tf_stride = 1;
  if (Match rows(from.tfs, onto.genes), columns(from.genes, onto.tfs);
      rows.count * columns.count > genes.count * tfs.count) {
    genes = std::move(rows);
    tfs = std::move(columns);
    std::swap(gene_stride, tf_stride);
  }
  if (genes.count * tfs.count == 0) {
    throw UserError(fmt::format(
        "the two networks have no pair of a gene and a TF in common\n"
        "  one has the rows {} and the columns {}\n  the other has {} and {}",
        some_of(from.genes, 3), some_of(from.tfs, 3), some_of(onto.genes, 3), some_of(onto.tfs, 3)));
  }
  std::vector<double> values;
  values.reserve(onto.genes.size() * onto.tfs.size());
  for (const std::int64_t gene : genes.places) {
    for (const std::int64_t tf : tfs.places)
      values.push_back(gene < 0 || tf < 0 ? absent : from.values[(gene * gene_stride) + (tf * tf_stride)]);
  }
  return values;
}

EdgeScore score_edges(std::span<const double> scores, std::span<const double> gold, bool overlap) {
  using Rank = std::pair<bool, double>;
  std::vector<std::pair<Rank, bool>> cells;
  for (std::size_t cell = 0; cell < gold.size(); ++cell) {
    const bool scored = !std::isnan(scores[cell]);
    if (std::isnan(gold[cell]) || (overlap && !scored)) continue;
    cells.emplace_back(Rank(scored, scored ? scores[cell] : 0), gold[cell] != 0);
  }
  std::ranges::sort(cells, std::greater());

  EdgeScore score{.cells = std::ssize(cells)};
  for (std::size_t first = 0, end = 0; first < cells.size(); first = end) {
    double hits = 0;
    for (; end < cells.size() && cells[end].first == cells[first].first; ++end) hits += cells[end].second;
    // In a random order of the tie each place holds an edge as often as any other, and the rest of its
    // edges are then spread evenly over the other places.
    const auto size = static_cast<double>(end - first);
    const auto earlier = static_cast<double>(score.edges);
    for (std::size_t place = first; hits > 0 && place < end; ++place) {
      const auto above = static_cast<double>(place);
      const double found =
          earlier + (static_cast<double>(place - first) * (hits - 1) / std::max(size - 1, 1.0));
      score.aupr += hits / size * ((found + 1) / (above + 1) + (place == 0 ? 1 : found / above)) / 2;
    }
    score.average_precision += hits * (earlier + hits) / static_cast<double>(end);
    score.edges += static_cast<std::int64_t>(hits);
  }
  const auto edges = static_cast<double>(score.edges);
  score.aupr /= edges;
  score.average_precision /= edges;
  score.chance = edges / static_cast<double>(score.cells);
  return score;
}

EdgeScore score_prior(std::span<const double> prior, std::span<const double> scores,
                      std::span<const double> gold, bool overlap) {
  std::vector<double> sizes(prior.size());
  for (std::size_t cell = 0; cell < sizes.size(); ++cell)
    sizes[cell] = overlap && std::isnan(scores[cell]) ? NAN : std::abs(prior[cell]);
  return score_edges(sizes, gold, overlap);
}

double mean_aupr_of_tfs(std::span<const double> scores, std::span<const double> gold, std::size_t tfs) {
  double total = 0;
  double count = 0;
  for (std::size_t tf = 0; tf < tfs; ++tf) {
    std::vector<double> own;
    std::vector<double> truth;
    for (std::size_t cell = tf; cell < gold.size(); cell += tfs) {
      own.push_back(scores[cell]);
      truth.push_back(gold[cell]);
    }
    const EdgeScore score = score_edges(own, truth, true);
    if (score.edges == 0) continue;
    total += score.aupr;
    ++count;
  }
  return total / count;
}

std::vector<ProbabilityBin> bin_probabilities(std::span<const double> scores, std::span<const double> gold) {
  constexpr std::array limits = {0.0, 0.01, 0.03, 0.1, 0.3, 0.5, 0.7, 0.9, 1.0};
  std::vector<ProbabilityBin> bins;
  for (std::size_t i = 1; i < limits.size(); ++i) bins.push_back({limits[i - 1], limits[i]});
  for (std::size_t cell = 0; cell < gold.size(); ++cell) {
    if (std::isnan(gold[cell]) || std::isnan(scores[cell])) continue;
    // Quadrature may round a certainty to just above 1.
    if (scores[cell] < 0 || scores[cell] > 1 + 1e-5) return {};
    ProbabilityBin& bin = *std::find_if(bins.begin(), bins.end() - 1,
                                        [&](const ProbabilityBin& one) { return scores[cell] < one.to; });
    ++bin.cells;
    bin.promised += (scores[cell] - bin.promised) / bin.cells;
    bin.found += ((gold[cell] != 0 ? 1 : 0) - bin.found) / bin.cells;
  }
  std::erase_if(bins, [](const ProbabilityBin& bin) { return bin.cells == 0; });
  return bins;
}

std::vector<std::uint64_t> read_groups(const std::string& source, const Names& genes) {
  std::vector<std::uint64_t> keys = label_keys(genes, std::ssize(genes));
  if (source.empty()) return keys;
  std::vector<Annotation> columns;
  const std::size_t matched = add_annotations(source, genes, columns);
  if (columns.size() != 1)
    throw UserError(fmt::format("{}: say which column holds the groups, as in PATH:COLUMN", source));
  notify(fmt::format("{} covers {} of the {} genes.", source, matched, genes.size()));
  const auto& [name, levels, values, input] = columns[0];
  for (std::size_t gene = 0; gene < keys.size(); ++gene) {
    if (std::isnan(values[gene])) continue;
    keys[gene] = hash_of(levels.empty() ? fmt::to_string(values[gene])
                                        : levels[static_cast<std::size_t>(values[gene])]);
  }
  return keys;
}

std::vector<int> deal_folds(const EdgeMatrix& prior, const std::vector<std::uint64_t>& groups,
                            std::uint64_t seed) {
  std::unordered_set<std::uint64_t> known;
  for (std::size_t cell = 0; cell < prior.values.size(); ++cell) {
    if (prior.values[cell] != 0) known.insert(groups[cell / prior.tfs.size()]);
  }
  std::vector<std::uint64_t> keys = groups;
  for (std::uint64_t& key : keys)
    key = (mix_keys(seed, key) >> 1U) | (static_cast<std::uint64_t>(!known.contains(key)) << 63U);
  std::vector<int> folds(keys.size());
  std::array<std::size_t, fold_count> sizes{};
  std::unordered_map<std::uint64_t, int> dealt;
  for (const std::size_t gene : order_by(keys)) {
    const auto smallest = static_cast<int>(std::ranges::min_element(sizes) - sizes.begin());
    folds[gene] = dealt.try_emplace(keys[gene], smallest).first->second;
    ++sizes[folds[gene]];
  }
  return folds;
}

std::vector<double> blank_rows(std::vector<double> values, const std::vector<int>& folds, int fold,
                               bool others, double filler) {
  const std::int64_t width = std::ssize(values) / std::ssize(folds);
  for (std::int64_t gene = 0; gene < std::ssize(folds); ++gene) {
    if ((folds[gene] == fold) != others) std::fill_n(values.begin() + (gene * width), width, filler);
  }
  return values;
}

std::vector<double> shuffle_rows(const std::vector<double>& prior, std::size_t tfs, std::uint64_t seed) {
  std::vector<std::uint64_t> keys(prior.size() / tfs);
  for (std::size_t gene = 0; gene < keys.size(); ++gene) keys[gene] = mix_keys(seed, gene);
  std::vector<double> shuffled;
  shuffled.reserve(prior.size());
  for (const std::size_t gene : order_by(keys))
    std::ranges::copy(std::span(prior).subspan(gene * tfs, tfs), std::back_inserter(shuffled));
  return shuffled;
}

std::vector<double> add_false_edges(std::vector<double> prior, std::uint64_t seed) {
  const std::int64_t zeros = std::ranges::count(prior, 0.0);
  std::int64_t wanted = std::min(zeros, std::ssize(prior) - zeros);
  for (std::uint64_t attempt = 0; wanted > 0; ++attempt) {
    double& cell = prior[mix_keys(seed, attempt) % prior.size()];
    if (cell != 0) continue;
    cell = 1;
    --wanted;
  }
  return prior;
}

}  // namespace famc

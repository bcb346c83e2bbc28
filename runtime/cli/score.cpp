// `famc score`.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "compiler/error.hpp"
#include "runtime/cli/commands.hpp"
#include "runtime/cli/console.hpp"
#include "runtime/results/analysis/edges.hpp"

namespace famc {

void run_score(const Arguments& arguments) {
  const EdgeOptions& options = arguments.edges;
  const EdgeMatrix gold = read_edges(options.gold, 0);
  const std::vector<double> scores = align_edges(read_edges(options.scores, NAN), gold, NAN);
  const EdgeScore score = score_edges(scores, gold.values, options.overlap);
  if (score.edges == 0) {
    throw UserError(fmt::format("{} has no edge{}", options.gold,
                                options.overlap ? " among the cells with a score" : ""));
  }
  double prior_aupr = NAN;
  if (!options.prior.empty()) {
    const std::vector<double> prior = align_edges(read_edges(options.prior, 0), gold, 0);
    prior_aupr = score_prior(prior, scores, gold.values, options.overlap).aupr;
  }
  const auto unscored = std::ranges::count_if(scores, [](double value) { return std::isnan(value); });

  const std::vector<std::pair<const char*, double>> figures = {
      {"aupr", score.aupr},
      {"average_precision", score.average_precision},
      {"chance", score.chance},
      {"prior_aupr", prior_aupr},
      {"edges", static_cast<double>(score.edges)},
      {"cells", static_cast<double>(score.cells)},
      {"cells_without_score", static_cast<double>(unscored)}};
  std::vector<std::string> lines;
  lines.reserve(figures.size());
  for (const auto& [name, value] : figures) {
    lines.push_back(
        options.json ? fmt::format("\"{}\": {}", name, std::isnan(value) ? "null" : fmt::to_string(value))
                     : fmt::format("{}\t{}", name, std::isnan(value) ? "NA" : fmt::format("{:.9g}", value)));
  }
  print_result(options.json ? fmt::format("{{{}}}\n", fmt::join(lines, ", "))
                            : fmt::format("measure\tvalue\n{}\n", fmt::join(lines, "\n")));
  if (options.prior.empty())
    print_notice("note: edges that were in a fit's prior inflate its score; --prior shows by how much\n");
}

}  // namespace famc

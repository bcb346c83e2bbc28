#include "runtime/results/report/report.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "compiler/error.hpp"
#include "runtime/engine/objective/plan.hpp"
#include "runtime/results/analysis/baselines.hpp"
#include "runtime/results/analysis/network_model.hpp"
#include "runtime/results/report/gather.hpp"
#include "runtime/results/store/kept_response.hpp"
#include "runtime/results/store/kept_summaries.hpp"
#include "runtime/system/context.hpp"
#include "runtime/system/version.hpp"

namespace famc {

using namespace page;

namespace {

constexpr std::size_t most_edges = 50;
constexpr std::size_t most_lines = 1000;  ///< of a table
constexpr int most_entries = 30;          ///< of a variable that is listed whole
/// Beyond this, the sds take minutes for each core.
constexpr double most_observed = 1e8;

/// The variables that are small enough to list.
Json describe_variables(Query& saved, bool has_sds) {
  Model& model = saved.model;
  std::vector<const Variable*> small;
  for (const Variable& variable : model.variables) {
    const std::vector<Axis>& axes = variable.axes;
    if (axes.empty() || (axes.size() == 1 && model.graph->size(axes[0]) <= most_entries))
      small.push_back(&variable);
  }
  std::vector<Request> requests;
  const std::shared_ptr<const Response> response =
      small.empty() || !has_sds ? nullptr : response_of(saved.result);
  for (const Variable* variable : small) {
    requests.push_back({variable->value, variable->axes});
    requests.push_back({variable->value, variable->axes, Statistic::Sd, response});
  }
  Json list = Json::array();
  if (small.empty()) return list;
  const auto moments = summarise(model, saved.data, saved.posterior, requests);
  for (std::size_t index = 0; index < small.size(); ++index) {
    const Variable& variable = *small[index];
    for (std::size_t at = 0; at < moments[2 * index].size(); ++at) {
      const std::string label =
          variable.axes.empty() ? "" : saved.data.labels[model.graph->original(variable.axes[0])][at];
      list.push_back({{"name", variable.name},
                      {"label", label},
                      {"mean", rounded(moments[2 * index][at])},
                      {"sd", rounded(has_sds ? moments[(2 * index) + 1][at] : NAN)}});
    }
  }
  return list;
}

/// A tie is one threshold, so no order of the cells affects the curve. Null if `gold` has no edge.
Json precision_recall(const std::string& name, const std::vector<double>& scores,
                      const std::vector<double>& gold) {
  const EdgeScore score = score_edges(scores, gold);
  if (score.edges == 0) return nullptr;
  std::vector<std::pair<double, bool>> ranked;
  for (std::size_t cell = 0; cell < gold.size(); ++cell) {
    if (!std::isnan(gold[cell]))
      ranked.emplace_back(std::isnan(scores[cell]) ? -HUGE_VAL : scores[cell], gold[cell] != 0);
  }
  std::ranges::sort(ranked, std::greater());
  Json curve = {{"name", name}, {"aupr", score.aupr}, {"chance", score.chance}, {"edges", score.edges}};
  double found = 0;
  double last_recall = -1;
  for (std::size_t rank = 1; rank <= ranked.size(); ++rank) {
    found += ranked[rank - 1].second ? 1 : 0;
    const double recall = found / static_cast<double>(score.edges);
    const bool is_last = rank == ranked.size();
    if (!is_last &&
        (ranked[rank].first == ranked[rank - 1].first || recall < last_recall + 1.0 / most_points))
      continue;
    last_recall = recall;
    curve["points"].push_back({rounded(recall), rounded(found / static_cast<double>(rank))});
  }
  return curve;
}

Json describe_curves(const Problem& problem, const EdgeMatrix& means, const EdgeMatrix& prior,
                     const std::string& source) {
  report_progress({"scoring the edges against " + source});
  const EdgeMatrix gold = read_edges(source, 0);
  const std::vector<double> scores = align_edges(means, gold, NAN);
  const std::vector<double> known = align_edges(prior, gold, NAN);
  std::vector<double> unseen = gold.values;
  const std::size_t width = gold.tfs.size();
  for (std::size_t first = 0; first < unseen.size(); first += width) {
    const std::span<const double> row(known.data() + first, width);
    if (std::ranges::any_of(row, [](double value) { return std::abs(value) > 0; }) ||
        std::ranges::all_of(row, [](double value) { return std::isnan(value); })) {
      std::fill_n(unseen.data() + first, width, NAN);
    }
  }
  Json curves = Json::array({precision_recall("All genes", scores, gold.values)});
  if (curves[0].is_null()) throw UserError(source + " has no edge");
  const Json own = precision_recall("Genes with no prior edge", scores, unseen);
  if (own.is_null()) return curves;
  curves.push_back(own);
  const auto baselines = score_baselines(problem, align_edges({gold.genes, gold.tfs, unseen}, prior, NAN));
  for (std::size_t index = 0; index < baselines.size(); ++index) {
    curves.push_back(precision_recall(fmt::format("The same, by {}", baseline_names[index]),
                                      align_edges({prior.genes, prior.tfs, baselines[index]}, gold, NAN),
                                      unseen));
  }
  return curves;
}

/// Null unless the model has the names that `famc network` needs.
Json describe_network(Query& saved, const std::string& gold) {
  if (gold.empty() && !is_network(saved.model)) return nullptr;
  const EdgeMatrix prior = prior_of(saved.result.problem);
  Ranking ranking = rank_edges(saved.result);
  const EdgeMatrix means{prior.genes, prior.tfs, std::move(ranking.means)};
  const std::vector<double>& sds = ranking.sds;
  const auto top_edges = [&](const std::function<double(std::size_t)>& key) {
    Places cells = largest(sds.size(), most_edges, key);
    std::erase_if(cells, [&](std::size_t cell) { return std::isnan(key(cell)); });
    return collect(cells, [&](std::size_t cell) {
      return Json{{"tf", prior.tfs[cell % prior.tfs.size()]},
                  {"gene", prior.genes[cell / prior.tfs.size()]},
                  {"score", rounded(means.values[cell])},
                  {"sd", rounded(sds[cell])}};
    });
  };
  const auto is_known = [&](std::size_t cell) { return prior.values[cell] != 0; };
  const auto doubt = [&](std::size_t cell) {
    return is_known(cell) && ranking.supports[cell] < 0 && means.values[cell] < 0.5 ? -means.values[cell]
                                                                                    : NAN;
  };
  return {
      {"known", top_edges([&](std::size_t cell) { return is_known(cell) ? means.values[cell] : NAN; })},
      {"novel", top_edges([&](std::size_t cell) { return is_known(cell) ? NAN : means.values[cell]; })},
      {"doubted", top_edges(doubt)},
      {"curves", gold.empty() ? Json::array() : describe_curves(saved.result.problem, means, prior, gold)}};
}

Json describe_fit(const Result& result, const Json& inputs, const ReportOptions& options,
                  std::vector<std::string>& notes) {
  Query saved(result);
  const Fit& fit = saved.result.fit;
  const Sources& sources = saved.result.problem.sources;
  Json trace = Json::array();
  for (std::size_t at = 0; at < fit.trace.size(); ++at) {
    if (at % (1 + (fit.trace.size() / most_points)) == 0 || at + 1 == fit.trace.size())
      trace.push_back({fit.trace[at].step, rounded(fit.trace[at].objective, 10)});
  }
  const bool has_sds = options.always_sds || observed_entries(saved.model) <= most_observed;
  if (!has_sds)
    notes.emplace_back("the factors of so large a fit are shown without sds, unless you ask with " +
                       option("sds"));
  return {{"model", sources.main},
          {"source", sources.files.at(sources.main)},
          {"options", result.option_values},
          {"seed", fmt::to_string(saved.result.options.seed)},
          {"kl_weight", saved.result.options.kl_weight},
          {"status", status_name(fit.status)},
          {"failure", fit.failure},
          {"steps", fit.steps},
          {"elbo", fit.elbo},
          {"elbo_se", fit.elbo_se},
          {"seconds", fit.compile_seconds + fit.start_seconds + fit.optimise_seconds},
          {"trace", trace},
          {"inputs", inputs},
          {"network", describe_network(saved, options.gold)},
          {"sets", describe_sets(saved, options, has_sds, notes)},
          {"variables", describe_variables(saved, has_sds)}};
}

}  // namespace

std::string tables_json(const std::map<std::string, Table>& tables) {
  Json all = Json::object();
  for (const auto& [name, table] : tables) {
    all[name] = records_of(table, most_lines);
  }
  return all.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Report make_report(const Subject& subject, const ReportOptions& options) {
  Report report;
  const auto object_in = [](const std::string& text) {
    const Json json = Json::parse(text, nullptr, false);
    return json.is_object() ? json : Json::object();
  };
  const Json inputs = object_in(subject.summary).value("inputs", Json::array());
  const Json data = {
      {"title", subject.title},
      {"version", version()},
      {"tables", object_in(subject.tables)},
      {"fit",
       subject.result != nullptr ? describe_fit(*subject.result, inputs, options, report.notes) : Json()}};
  report.html = page_start;
  // With no '<' in the data, no label can end the script that holds them.
  for (const char c : data.dump(-1, ' ', false, Json::error_handler_t::replace))
    c == '<' ? report.html += "\\u003c" : report.html += c;
  report.html += page_end;
  return report;
}

}  // namespace famc

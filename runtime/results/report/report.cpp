#include "runtime/results/report/report.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "compiler/error.hpp"
#include "runtime/data/annotations.hpp"
#include "runtime/results/analysis/factor_matrices.hpp"
#include "runtime/results/analysis/network_model.hpp"
#include "runtime/results/store/kept_summaries.hpp"
#include "runtime/system/context.hpp"
#include "runtime/system/version.hpp"

namespace famc {

namespace {

using Json = nlohmann::ordered_json;
using Places = std::vector<std::size_t>;

// These keep the page small, whatever the size of the fit.
constexpr std::size_t most_samples = 5000;
constexpr std::size_t most_samples_in_detail = 1500;  ///< with names and intervals
constexpr std::size_t most_factors = 24;
constexpr std::size_t most_groups = 40;
constexpr std::size_t most_annotations = 30;
constexpr std::size_t most_weights = 12;
constexpr std::size_t most_edges = 50;
constexpr std::size_t most_points = 400;  ///< of a curve
constexpr std::size_t most_lines = 1000;  ///< of a table
constexpr int most_entries = 30;          ///< of a variable that is listed whole

/// NaN is written as null.
double rounded(double value, int digits = 4) {
  return std::isfinite(value) ? std::strtod(fmt::format("{:.{}g}", value, digits).c_str(), nullptr) : NAN;
}

Places all_places(std::size_t count) {
  Places places(count);
  std::iota(places.begin(), places.end(), 0);
  return places;
}

/// The places with the largest keys, largest first.
template <class Key>
Places largest(std::size_t count, std::size_t kept, Key key) {
  Places places = all_places(count);
  const auto end = places.begin() + static_cast<std::ptrdiff_t>(std::min(count, kept));
  std::ranges::partial_sort(places, end, {}, [&](std::size_t place) {
    const double value = key(place);
    return std::pair(std::isnan(value) ? HUGE_VAL : -value, place);
  });
  places.erase(end, places.end());
  return places;
}

template <class Get>
Json collect(const Places& places, Get get) {
  Json list = Json::array();
  for (const std::size_t place : places) list.push_back(get(place));
  return list;
}

/// For each view, the share of each sample's entries that is missing.
std::vector<std::vector<float>> missing_by_sample(Query& saved, const FactorSet& set) {
  Model& model = saved.model;
  std::vector<Request> requests;
  for (const FactorView& view : set.views) {
    const auto features = static_cast<double>(model.graph->size(view.loadings.axis));
    const Node seen = sum({view.loadings.axis}, model.observations[view.observation].seen);
    requests.push_back({(features - seen) / features, {set.scores.axis}});
  }
  return summarise(model, saved.data, saved.posterior, requests);
}

/// The share that is missing in each of a few hundred runs of samples.
Json missing_shares(const std::vector<float>& by_sample) {
  const std::size_t bins = std::min(by_sample.size(), most_points);
  std::vector<double> missing(bins);
  std::vector<double> rows(bins);
  for (std::size_t row = 0; row < by_sample.size(); ++row) {
    const std::size_t bin = row * bins / by_sample.size();
    missing[bin] += by_sample[row];
    ++rows[bin];
  }
  return collect(all_places(bins), [&](std::size_t bin) { return rounded(missing[bin] / rows[bin], 2); });
}

Json describe_view(const ViewMatrices& view, const ViewSummary& summary, const Places& factors,
                   const std::vector<float>& missing) {
  const auto describe_shares = [&](const std::string& name, const VarianceExplained& shares) {
    return Json{{"name", name},
                {"total", rounded(shares.total)},
                {"shares", collect(factors, [&](std::size_t k) { return rounded(shares.per_factor[k]); })}};
  };
  const NamedSide& loadings = view.loadings;
  const std::size_t width = summary.overall.per_factor.size();
  const auto top_weights = [&](std::size_t k) {
    const auto size = [&](std::size_t row) { return std::abs(view.means[(row * width) + k]); };
    return collect(largest(loadings.labels.size(), most_weights, size), [&](std::size_t row) {
      return Json{{"label", loadings.labels[row]},
                  {"mean", rounded(view.means[(row * width) + k])},
                  {"sd", rounded(view.sds[(row * width) + k])}};
    });
  };
  Json entry = describe_shares(view.name, summary.overall);
  entry["approximate"] = summary.approximate;
  entry["features"] = loadings.labels.size();
  entry["missing"] = missing_shares(missing);
  entry["group_count"] = summary.groups.size();
  entry["groups"] = collect(all_places(std::min(summary.groups.size(), most_groups)), [&](std::size_t group) {
    return describe_shares(summary.groups[group], summary.per_group[group]);
  });
  entry["weights"] = collect(factors, top_weights);
  return entry;
}

Json describe_annotations(const std::vector<Annotation>& annotations, const Places& samples,
                          std::vector<std::string>& notes) {
  Json list = Json::array();
  for (const Annotation& column : annotations) {
    if (std::ranges::all_of(column.values, [](float value) { return std::isnan(value); })) continue;
    if (column.levels.size() > most_groups || list.size() == most_annotations) {
      notes.push_back(fmt::format(
          "'{}' is left out: a report shows up to {} columns, each with numbers or up to {} categories",
          column.name, most_annotations, most_groups));
      continue;
    }
    const auto value = [&](std::size_t row) { return rounded(column.values[row], 7); };
    list.push_back({{"name", column.name},
                    {"levels", column.levels},
                    {"input", column.input},
                    {"values", collect(samples, value)}});
  }
  return list;
}

/// The active factors that explain most, then the others.
Places shown_factors(const FactorTable& table) {
  Places shown = largest(table.factors.size(), most_factors, [&](std::size_t k) {
    double key = table.active[k] ? 1e6 : 0;
    for (const ViewSummary& view : table.views) key += view.overall.per_factor[k];
    return key;
  });
  if (!table.labelled) std::ranges::sort(shown);
  return shown;
}

/// Some rows, which increase, of summaries that are `width` wide.
std::vector<std::vector<float>> summarise_rows(Query& saved, const std::vector<Request>& requests,
                                               const Places& rows, std::size_t width) {
  std::vector<std::vector<float>> kept(requests.size());
  auto next = rows.begin();
  const auto keep = [&](std::size_t first, const std::vector<std::vector<float>>& found) {
    for (; next != rows.end() && (*next - first) * width < found[0].size(); ++next) {
      for (std::size_t i = 0; i < kept.size(); ++i)
        std::copy_n(&found[i][(*next - first) * width], width, std::back_inserter(kept[i]));
    }
  };
  summarise_and_keep(saved, requests, keep);
  return kept;
}

Json describe_factors(Query& saved, const FactorMatrices& matrices,
                      const std::vector<Annotation>& annotations, std::size_t sample_count,
                      std::vector<std::string>& notes) {
  Model& model = saved.model;
  const FactorTable& table = matrices.table;
  const NamedSide& scores = matrices.scores;
  const Places factors = shown_factors(table);
  Places samples;
  std::ranges::sample(all_places(scores.labels.size()), std::back_inserter(samples),
                      static_cast<std::ptrdiff_t>(sample_count), std::mt19937());
  std::vector<Request> requests{scores.mean, scores.sd};
  const auto trend = std::ranges::find(model.quantities, scores.name + ".trend", &Quantity::name);
  const std::vector<Axis>& axes = scores.mean.axes;
  const bool has_trend = trend != model.quantities.end() && Axes(trend->axes) == Axes(axes);
  if (has_trend) requests.insert(requests.end(), {{trend->value, axes}, {trend->value, axes, Statistic::Sd}});
  const std::size_t width = table.factors.size();
  const std::vector<std::vector<float>> moments = summarise_rows(saved, requests, samples, width);
  const auto by_factor = [&](const std::vector<float>& values) {
    return collect(factors, [&](std::size_t k) {
      return collect(all_places(samples.size()),
                     [&](std::size_t row) { return rounded(values[(row * width) + k]); });
    });
  };
  const std::vector<std::vector<float>> missing = missing_by_sample(saved, matrices.set);
  Json set = {{"axis", table.axis},
              {"labelled", table.labelled},
              {"factor_count", table.factors.size()},
              {"active_count", std::ranges::count(table.active, true)},
              {"factors", collect(factors, [&](std::size_t k) { return table.factors[k]; })},
              {"active", collect(factors, [&](std::size_t k) { return bool{table.active[k]}; })},
              {"sample_axis", model.graph->axes[scores.axis].name},
              {"sample_count", scores.labels.size()},
              {"scores", by_factor(moments[0])},
              {"annotations", describe_annotations(annotations, samples, notes)},
              {"notices", matrices.notices},
              {"views", collect(all_places(table.views.size()), [&](std::size_t view) {
                 return describe_view(matrices.views[view], table.views[view], factors, missing[view]);
               })}};
  if (samples.size() <= most_samples_in_detail) {
    set["labels"] = collect(samples, [&](std::size_t row) { return scores.labels[row]; });
    set["sds"] = by_factor(moments[1]);
  }
  if (has_trend) {
    set["trends"] = by_factor(moments[2]);
    set["trend_sds"] = by_factor(moments[3]);
  }
  return set;
}

/// An annotation is for the samples of the first set of factors.
Json describe_sets(Query& saved, const ReportOptions& options, std::vector<std::string>& notes) {
  const auto all = factor_matrices(saved.model, saved.data, saved.posterior);
  if (all.empty() && !options.annotate.empty()) throw UserError("this fit has no factors to annotate");
  return collect(all_places(all.size()), [&](std::size_t index) {
    const NamedSide& scores = all[index].scores;
    std::vector<Annotation> annotations = model_annotations(saved.model, saved.data, all[index].set.scores);
    for (const std::string& source : options.annotate) {
      if (scores.axis != all[0].scores.axis) break;
      const std::size_t matched = add_annotations(source, scores.labels, annotations);
      if (index == 0 && matched < scores.labels.size())
        notes.push_back(fmt::format("{} covers {} of the {} samples", source, matched, scores.labels.size()));
    }
    return describe_factors(saved, all[index], annotations, most_samples / all.size(), notes);
  });
}

/// The variables that are small enough to list.
Json describe_variables(Query& saved) {
  Model& model = saved.model;
  std::vector<const Variable*> small;
  for (const Variable& variable : model.variables) {
    const std::vector<Axis>& axes = variable.axes;
    if (axes.empty() || (axes.size() == 1 && model.graph->size(axes[0]) <= most_entries))
      small.push_back(&variable);
  }
  std::vector<Request> requests;
  for (const Variable* variable : small) {
    requests.push_back({variable->value, variable->axes});
    requests.push_back({variable->value, variable->axes, Statistic::Sd});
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
                      {"sd", variable.guide == Guide::Point ? NAN : rounded(moments[(2 * index) + 1][at])}});
    }
  }
  return list;
}

/// A tie is one threshold, so no order of the cells affects the curve. Null if `gold` has no edge.
Json precision_recall(const char* name, const std::vector<double>& scores, const std::vector<double>& gold) {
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

Json describe_curves(const EdgeMatrix& means, const EdgeMatrix& prior, const std::string& source) {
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
  Json curves = Json::array();
  for (const Json& curve : {precision_recall("All genes", scores, gold.values),
                            precision_recall("Genes with no prior edge", scores, unseen)}) {
    if (!curve.is_null()) curves.push_back(curve);
  }
  if (curves.empty()) throw UserError(source + " has no edge");
  return curves;
}

/// Null unless the model has the names that `famc network` needs.
Json describe_network(Query& saved, const std::string& gold) {
  if (gold.empty() && !is_network(saved.model)) return nullptr;
  const EdgeMatrix prior = prior_of(saved.result.problem);
  const EdgeMatrix means{prior.genes, prior.tfs, edge_summary(saved.result, Statistic::Mean)};
  const std::vector<double> sds = edge_summary(saved.result, Statistic::Sd);
  const auto top_edges = [&](bool known) {
    const auto key = [&](std::size_t cell) {
      return (prior.values[cell] != 0) == known ? means.values[cell] : NAN;
    };
    Places cells = largest(sds.size(), most_edges, key);
    std::erase_if(cells, [&](std::size_t cell) { return std::isnan(key(cell)); });
    return collect(cells, [&](std::size_t cell) {
      return Json{{"tf", prior.tfs[cell % prior.tfs.size()]},
                  {"gene", prior.genes[cell / prior.tfs.size()]},
                  {"score", rounded(means.values[cell])},
                  {"sd", rounded(sds[cell])}};
    });
  };
  return {{"known", top_edges(true)},
          {"novel", top_edges(false)},
          {"curves", gold.empty() ? Json::array() : describe_curves(means, prior, gold)}};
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
          {"sets", describe_sets(saved, options, notes)},
          {"variables", describe_variables(saved)}};
}

}  // namespace

std::string tables_json(const std::map<std::string, Table>& tables) {
  Json all = Json::object();
  for (const auto& [name, table] : tables) {
    all[name] = collect(all_places(std::min(table.rows.size(), most_lines)), [&](std::size_t row) {
      Json record;
      for (std::size_t column = 0; const Cell& cell : table.rows[row])
        record[table.columns[column++]] = cell.is_number ? Json(cell.number) : Json(cell.text);
      return record;
    });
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

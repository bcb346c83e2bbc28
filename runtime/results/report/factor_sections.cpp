// What a report shows of the factors.

#include <random>
#include <set>

#include "compiler/error.hpp"
#include "runtime/results/analysis/associations.hpp"
#include "runtime/results/analysis/enrichment.hpp"
#include "runtime/results/report/gather.hpp"
#include "runtime/results/store/kept_response.hpp"

namespace famc::page {
namespace {

// These keep the page small, whatever the size of the fit.
constexpr std::size_t most_samples = 5000;
constexpr std::size_t most_samples_in_detail = 1500;  ///< with names and intervals
constexpr std::size_t most_factors = 24;
constexpr std::size_t most_groups = 40;
constexpr std::size_t most_annotations = 30;
constexpr std::size_t most_weights = 12;
constexpr std::size_t most_sets = 10;  ///< for each factor

/// For each view, the share of each sample's entries that is missing.
std::vector<std::vector<float>> missing_by_sample(Query& saved, const FactorSet& set) {
  Model& model = saved.model;
  std::vector<Request> requests;
  for (const FactorView& view : set.views) {
    const auto features = model.graph->volume(Axes(view.columns()));
    const Node seen = sum(Axes(view.columns()), model.observations[view.observation].seen);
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

Json describe_view(const ViewMatrices& view, const Weights& weights, const ViewSummary& summary,
                   const Places& factors, const std::vector<float>& missing) {
  const auto describe_shares = [&](const std::string& name, const VarianceExplained& shares) {
    return Json{{"name", name},
                {"total", rounded(shares.total)},
                {"shares", collect(factors, [&](std::size_t k) { return rounded(shares.per_factor[k]); })}};
  };
  const NamedSide& loadings = view.loadings;
  const std::size_t width = summary.overall.per_factor.size();
  const auto top_weights = [&](std::size_t k) {
    return collect(heaviest(weights, k, width, most_weights), [&](std::size_t row) {
      return Json{{"label", loadings.labels[row]},
                  {"mean", rounded(weights.means[(row * width) + k])},
                  {"sd", rounded(weights.sds[(row * width) + k])}};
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
  entry["has_shares"] = !weights.overall_shares.empty();
  entry["weights"] = collect(factors, top_weights);
  return entry;
}

/// The columns that a page can show, in some of their rows.
std::vector<Annotation> shown_annotations(std::vector<Annotation> all, const Places& samples,
                                          std::vector<std::string>& notes) {
  std::vector<Annotation> shown;
  for (Annotation& column : all) {
    if (std::ranges::all_of(column.values, [](float value) { return std::isnan(value); })) continue;
    if (column.levels.size() > most_groups || shown.size() == most_annotations) {
      notes.push_back(fmt::format(
          "'{}' is left out: a report shows up to {} columns, each with numbers or up to {} categories",
          column.name, most_annotations, most_groups));
      continue;
    }
    for (std::size_t at = 0; at < samples.size(); ++at) column.values[at] = column.values[samples[at]];
    column.values.resize(samples.size());
    shown.push_back(std::move(column));
  }
  return shown;
}

Json describe_annotation(const Annotation& column) {
  const auto value = [&](std::size_t row) { return rounded(column.values[row], 7); };
  return {{"name", column.name},
          {"levels", column.levels},
          {"input", column.input},
          {"values", collect(all_places(column.values.size()), value)}};
}

/// Of the factors that are shown or, where a network's activities stand for them, of those that follow a
/// column most.
Json describe_associations(Query& saved, const FactorMatrices& matrices, const Places& factors,
                           const Places& samples, const std::vector<float>& means,
                           std::vector<Annotation> columns) {
  if (columns.empty()) return nullptr;
  for (Annotation& column : columns) take_codes_as_categories(column);
  const TestedScores scores = tested_scores(saved.model, matrices);
  const bool are_factors = scores.mean.value == matrices.scores.mean.value;
  Associations found = test_associations(
      scores,
      are_factors ? means
                  : summarise_rows(saved.model, saved.data, saved.posterior, {scores.mean}, samples)[0],
      columns);
  std::map<std::string, double> best;
  for (const Association& test : found.tests)
    best[test.factor] = std::max(best[test.factor], -std::log(test.p));
  std::set<std::string> shown;
  const auto strength = [&](std::size_t k) { return best[scores.labels[k]]; };
  for (const std::size_t k :
       matrices.table.labelled ? largest(scores.labels.size(), most_factors, strength) : factors)
    shown.insert(scores.labels[k]);
  std::erase_if(found.tests, [&](const Association& test) { return !shown.contains(test.factor); });
  return {{"of_activity", !are_factors}, {"tests", records_of(found.table(), found.tests.size())}};
}

/// The best sets of each factor that is shown.
Json describe_enrichment(const Enrichment& enrichment, const FactorTable& table, const Places& factors) {
  return collect(factors, [&](std::size_t k) {
    Enrichment own;
    for (const SetTest& test : enrichment.tests) {
      if (test.factor == table.factors[k] && own.tests.size() < most_sets) own.tests.push_back(test);
    }
    return records_of(own.table(), most_sets);
  });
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

Json describe_factors(Query& saved, const FactorMatrices& matrices, std::vector<Annotation> annotations,
                      const std::optional<LabelledArray>& sets, std::size_t sample_count,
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
  if (has_trend)
    requests.insert(requests.end(),
                    {{trend->value, axes}, {trend->value, axes, Statistic::Sd, scores.sd.response}});
  const std::size_t width = table.factors.size();
  const std::vector<std::vector<float>> moments =
      summarise_rows(model, saved.data, saved.posterior, requests, samples);
  const auto by_factor = [&](const std::vector<float>& values) {
    return collect(factors, [&](std::size_t k) {
      return collect(all_places(samples.size()),
                     [&](std::size_t row) { return rounded(values[(row * width) + k]); });
    });
  };
  const std::vector<std::vector<float>> missing = missing_by_sample(saved, matrices.set);
  std::vector<Weights> weights = weights_of(model, saved.data, saved.posterior, matrices);
  // Without the fit's response they are the guides' own, which are too small.
  const bool has_sds = scores.sd.response != nullptr;
  for (Weights& view : weights) {
    if (!has_sds) std::ranges::fill(view.sds, NAN);
  }
  const std::vector<Annotation> columns = shown_annotations(std::move(annotations), samples, notes);
  Json set = {
      {"axis", table.axis},
      {"labelled", table.labelled},
      {"factor_count", table.factors.size()},
      {"active_count", std::ranges::count(table.active, true)},
      {"factors", collect(factors, [&](std::size_t k) { return table.factors[k]; })},
      {"active", collect(factors, [&](std::size_t k) { return bool{table.active[k]}; })},
      {"sample_axis", model.graph->axes[scores.axis].name},
      {"sample_count", scores.labels.size()},
      {"scores", by_factor(moments[0])},
      {"annotations",
       collect(all_places(columns.size()), [&](std::size_t at) { return describe_annotation(columns[at]); })},
      {"associations", describe_associations(saved, matrices, factors, samples, moments[0], columns)},
      {"notices", matrices.notices},
      {"views", collect(all_places(table.views.size()), [&](std::size_t view) {
         return describe_view(matrices.views[view], weights[view], table.views[view], factors, missing[view]);
       })}};
  if (sets) {
    set["enrichment"] = describe_enrichment(
        test_enrichment(model, saved.data, saved.posterior, matrices, weights, *sets), table, factors);
  }
  if (samples.size() <= most_samples_in_detail) {
    set["labels"] = collect(samples, [&](std::size_t row) { return scores.labels[row]; });
    if (has_sds) set["sds"] = by_factor(moments[1]);
  }
  if (has_trend) {
    set["trends"] = by_factor(moments[2]);
    if (has_sds) set["trend_sds"] = by_factor(moments[3]);
  }
  return set;
}

}  // namespace

Json describe_sets(Query& saved, const ReportOptions& options, bool has_sds,
                   std::vector<std::string>& notes) {
  const auto sets = options.sets.empty() ? std::nullopt : std::optional(read_sets(options.sets));
  const auto all = factor_matrices(saved.model, saved.data, saved.posterior,
                                   [&] { return has_sds ? response_of(saved.result) : nullptr; });
  if (all.empty() && (sets || !options.annotate.empty()))
    throw UserError("this fit has no factors to annotate");
  return collect(all_places(all.size()), [&](std::size_t index) {
    std::vector<Annotation> annotations = model_annotations(saved.model, saved.data, all[index].set.scores);
    for (const std::string& source : options.annotate) {
      if (all[index].scores.axis != all[0].scores.axis) break;
      const auto note = add_sample_columns(source, all[0].scores.labels, annotations);
      if (note && index == 0) notes.push_back(*note);
    }
    return describe_factors(saved, all[index], std::move(annotations), sets, most_samples / all.size(),
                            notes);
  });
}

}  // namespace famc::page

// What the factors of a fit mean.

#include <fmt/format.h>

#include "compiler/batching/samples.hpp"
#include "runtime/results/store/kept_response.hpp"
#include "runtime/results/store/kept_summaries.hpp"
#include "runtime/system/memory.hpp"
#include "runtime/system/wording.hpp"
#include "runtime/workflows/famc.hpp"

namespace famc {

namespace {

std::vector<FactorMatrices> factors_of(Query& query, bool shows_sds = false) {
  std::vector<FactorMatrices> all = factor_matrices(query.model, query.data, query.posterior, [&] {
    return shows_sds ? response_of(query.result) : nullptr;
  });
  if (all.empty()) throw UserError("this model has no factors", "export any of its variables by name");
  if (std::ranges::all_of(all,
                          [](const auto& one) { return std::ranges::count(one.table.active, true) == 0; }))
    notify("note: none of the fit's factors is active");
  return all;
}

TestedScores named_scores(const Query& query, const std::string& name) {
  const Axis samples = sample_axis(query.model);
  std::string names;
  for (const Quantity& quantity : query.model.quantities) {
    std::vector<Axis> others = quantity.axes;
    if (std::erase(others, samples) != 1 || others.size() != 1) continue;
    const std::vector<std::string>& labels = query.data.labels[query.model.graph->original(others[0])];
    if (quantity.name == name)
      return {{quantity.value, {samples, others[0]}}, labels, std::vector(labels.size(), true)};
    names += "\n  " + quantity.name;
  }
  throw UserError(fmt::format("this fit has no matrix '{}' along its samples{}{}", name,
                              names.empty() ? "" : "; it has:", names),
                  "");
}

/// The matrices along the samples of the first set of factors.
std::vector<TestedScores> default_scores(Query& query) {
  std::vector<TestedScores> tested;
  const std::vector<FactorMatrices> all = factors_of(query);
  for (const FactorMatrices& factors : all) {
    if (factors.scores.axis == all[0].scores.axis) tested.push_back(tested_scores(query.model, factors));
  }
  return tested;
}

std::vector<Annotation> columns_to_test(const std::string& source, std::span<const std::string> labels) {
  std::vector<Annotation> columns;
  if (const auto note = add_sample_columns(source, labels, columns)) notify("note: " + *note);
  std::vector<std::string> coded;
  std::vector<std::string> useless;
  for (Annotation& column : columns) {
    if (take_codes_as_categories(column)) coded.push_back(column.name);
    if (!can_be_tested(column)) useless.push_back(column.name);
  }
  if (!coded.empty())
    notify(fmt::format("note: the whole numbers of {} are taken as categories", some_of(coded, 20)));
  const std::string why =
      fmt::format("the samples are all alike in {}, or each is a category of its own", some_of(useless, 20));
  if (useless.size() == columns.size())
    throw UserError(fmt::format("{}: there is nothing to test: {}", source, why));
  if (!useless.empty()) notify("note: some columns are left out: " + why);
  return columns;
}

}  // namespace

TopFeatures top(const Result& result, std::int64_t count, const Context& context) {
  const InContext in(context);
  Query query(result);
  TopFeatures found;
  for (const FactorMatrices& factors : factors_of(query, true)) {
    const std::vector<Weights> weights = weights_of(query.model, query.data, query.posterior, factors);
    if (!weights[0].overall_shares.empty())
      notify(
          "note: these factors are non-negative, so a weight is the share of its feature that the factor "
          "makes");
    const std::size_t width = factors.table.factors.size();
    for (std::size_t k = 0; k < width; ++k) {
      for (std::size_t index = 0; factors.table.active[k] && index < weights.size(); ++index) {
        const ViewMatrices& view = factors.views[index];
        for (const std::size_t row : heaviest(weights[index], k, width, count)) {
          found.features.push_back({factors.table.factors[k], view.name, view.loadings.labels[row],
                                    weights[index].means[(row * width) + k],
                                    weights[index].sds[(row * width) + k]});
        }
      }
    }
  }
  return found;
}

Enrichment enrich(const Result& result, const std::string& sets, const Context& context) {
  const InContext in(context);
  const LabelledArray members = read_sets(sets);
  Query query(result);
  Enrichment all;
  for (const FactorMatrices& factors : factors_of(query)) {
    const std::vector<Weights> weights = weights_of(query.model, query.data, query.posterior, factors);
    Enrichment own = test_enrichment(query.model, query.data, query.posterior, factors, weights, members);
    std::ranges::move(own.tests, std::back_inserter(all.tests));
  }
  return all;
}

Associations associate(const Result& result, const std::string& samples, const std::string& name,
                       const Context& context) {
  const InContext in(context);
  Query query(result);
  const std::vector<TestedScores> tested =
      name.empty() ? default_scores(query) : std::vector{named_scores(query, name)};
  const Graph& graph = *query.model.graph;
  const std::vector<Annotation> columns =
      columns_to_test(samples, query.data.labels[graph.original(tested[0].mean.axes[0])]);
  Associations all;
  for (const TestedScores& scores : tested) {
    require_room(Work::Hold, graph.volume(Axes(scores.mean.axes)) * sizeof(float), "the values to test");
    std::vector<float> means;
    means.reserve(static_cast<std::size_t>(graph.volume(Axes(scores.mean.axes))));
    summarise_and_keep(query, {scores.mean}, [&](std::int64_t, const auto& run) {
      means.insert(means.end(), run[0].begin(), run[0].end());
    });
    report_progress({"testing the columns"});
    std::ranges::move(test_associations(scores, means, columns).tests, std::back_inserter(all.tests));
  }
  return all;
}

}  // namespace famc

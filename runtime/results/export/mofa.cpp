// MOFA2's model file, as mofapy2 lays it out.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "compiler/error.hpp"
#include "runtime/engine/summaries/evaluate.hpp"
#include "runtime/infer/decompose/observed_runs.hpp"
#include "runtime/results/analysis/measured_factors.hpp"
#include "runtime/results/export/export.hpp"
#include "runtime/results/store/hdf5_output.hpp"
#include "runtime/results/store/kept_summaries.hpp"
#include "runtime/system/context.hpp"
#include "runtime/system/wording.hpp"

namespace famc {
namespace {

using Names = std::vector<std::string>;

struct Group {
  std::string name;
  int index = -1;  ///< among the groups of each view's summary; -1 for all samples
  std::vector<std::int64_t> rows;
};

/// A group's samples within a run of all the samples.
struct Members {
  Members(const Group& group, std::int64_t first, std::int64_t count)
      : rows(std::ranges::lower_bound(group.rows, first),
             std::ranges::lower_bound(group.rows, first + count)),
        earlier(rows.data() - group.rows.data()) {}

  std::span<const std::int64_t> rows;
  std::size_t earlier;  ///< how many of the group's come before them
};

/// Sorted by name, as mofax expects. There is one group unless every view has the same ones.
std::vector<Group> groups_of(const Exported& exported) {
  const FactorMatrices& factors = exported.factors;
  const int input = usable_groups(exported.saved.model, factors.set.views[0]);
  const bool grouped = input >= 0 && std::ranges::all_of(factors.set.views, [&](const FactorView& view) {
                         return view.groups == input;
                       });
  const Names names = grouped ? factors.table.views[0].groups : Names{"group1"};
  std::vector<Group> groups;
  for (const std::string& name : names)
    groups.push_back({name, grouped ? static_cast<int>(groups.size()) : -1});
  for (std::int64_t row = 0; row < std::ssize(factors.scores.labels); ++row)
    groups[grouped ? exported.saved.data.arrays[input].codes[row] : 0].rows.push_back(row);
  std::erase_if(groups, [](const Group& group) { return group.rows.empty(); });
  // The name is also that of a dataset.
  for (Group& group : groups) {
    if (group.name.find('/') == std::string::npos && group.name != ".") continue;
    std::string name = group.name == "." ? "_" : group.name;
    std::ranges::replace(name, '/', '_');
    while (std::ranges::count(groups, name, &Group::name) > 0) name += '_';
    group.name = name;
  }
  std::ranges::sort(groups, {}, &Group::name);
  return groups;
}

/// The scores, then each view's loadings, with the model's scales in them, so that their product is in the
/// units of the data.
std::vector<Request> scaled_sides(const Exported& exported) {
  const FactorSet& set = exported.factors.set;
  const Node one = exported.saved.model.graph->constant(1);
  std::vector<Request> requests(1);
  for (const FactorView& view : set.views) {
    const Separated multiplier = multiplier_of(set, view).value_or(Separated{one, one});
    const Node scores = multiplier.along_rows * set.scores.value;
    if (requests[0].value && requests[0].value != scores) {
      throw UserError("this model scales the samples differently in each view, which MOFA's file cannot hold",
                      "use " + option("format", "h5mu"));
    }
    requests[0] = {scores, {set.scores.axis, set.factor}};
    requests.push_back({multiplier.along_columns * view.loadings.value, {set.factor, view.loadings.axis}});
  }
  return requests;
}

/// Each group's matrix has a row for each factor.
void put_scores(const Hdf5Output& parent, const Exported& exported, const Request& scores,
                const std::vector<Group>& groups) {
  const std::size_t count = exported.factors.table.factors.size();
  std::vector<Hdf5Output> matrices;
  matrices.reserve(groups.size());
  for (const Group& group : groups)
    matrices.push_back(parent.blank<float>(group.name, {count, group.rows.size()}));
  const auto put_run = [&](std::int64_t first, const std::vector<std::vector<float>>& found) {
    for (std::size_t index = 0; index < groups.size(); ++index) {
      const Members members(groups[index], first, static_cast<std::int64_t>(found[0].size() / count));
      std::vector<float> values;
      for (std::size_t factor = 0; factor < count; ++factor) {
        for (const std::int64_t row : members.rows)
          values.push_back(found[0][((row - first) * count) + factor]);
      }
      matrices[index].write({0, members.earlier}, {count, members.rows.size()}, values);
    }
  };
  summarise_and_keep(exported.saved, {scores}, put_run);
}

const char* likelihood_of(const ViewMatrices& view) {
  return view.support == Support::Binary  ? "bernoulli"
         : view.support == Support::Count ? "poisson"
                                          : "gaussian";
}

/// Of each group's features.
std::vector<std::vector<double>> group_means(const ObservedRuns& runs, std::size_t width,
                                             const std::vector<Group>& groups) {
  std::vector means(groups.size(), std::vector<double>(width));
  std::vector counts = means;
  std::vector<float> values(width);
  runs.for_each([&](std::int64_t first, const Observed& run) {
    for (std::size_t index = 0; index < groups.size(); ++index) {
      const Members members(groups[index], first, run.rows);
      for (const std::int64_t row : members.rows) {
        read_row(run, row - first, values);
        for (std::size_t column = 0; column < width; ++column) {
          if (std::isnan(values[column])) continue;
          means[index][column] += values[column];
          ++counts[index][column];
        }
      }
    }
  });
  for (std::size_t index = 0; index < groups.size(); ++index)
    std::ranges::transform(means[index], counts[index], means[index].begin(), std::divides());
  return means;
}

/// As in MOFA, only Gaussian views are centred.
void put_view(const Hdf5Output& root, const ObservedRuns& runs, const ViewMatrices& view,
              const std::vector<Group>& groups) {
  report_progress({"writing the data of " + view.name});
  const std::size_t width = view.loadings.labels.size();
  const std::vector<std::vector<double>> means = group_means(runs, width, groups);
  std::vector<Hdf5Output> matrices;
  for (const Group& group : groups) {
    root.group("intercepts").group(view.name).list(group.name, means[matrices.size()]);
    matrices.push_back(
        root.group("data").group(view.name).blank<float>(group.name, {group.rows.size(), width}));
  }
  const bool centred = likelihood_of(view) == std::string_view("gaussian");
  runs.for_each([&](std::int64_t first, const Observed& run) {
    for (std::size_t index = 0; index < groups.size(); ++index) {
      const Members members(groups[index], first, run.rows);
      const auto fill = [&](std::size_t row, std::span<float> values) {
        read_row(run, members.rows[row] - first, values);
        if (centred) std::ranges::transform(values, means[index], values.begin(), std::minus());
      };
      matrices[index].write_rows(members.earlier, members.rows.size(), fill);
    }
  });
}

void put_variance(const Hdf5Output& root, const FactorTable& table, const Group& group) {
  std::vector<double> shares;
  std::vector<double> totals;
  for (const ViewSummary& view : table.views) {
    const VarianceExplained& own = group.index < 0 ? view.overall : view.per_group[group.index];
    for (const double share : own.per_factor) shares.push_back(100 * share);
    totals.push_back(100 * own.total);
  }
  const Hdf5Output parent = root.group("variance_explained");
  parent.group("r2_per_factor").array(group.name, shares, {table.views.size(), table.factors.size()});
  parent.group("r2_total").list(group.name, totals);
}

void put_samples(const Hdf5Output& root, const Exported& exported, const Names& samples, const Group& group) {
  Names labels;
  for (const std::int64_t row : group.rows) labels.push_back(samples[row]);
  root.group("samples").list(group.name, labels);
  if (exported.annotations.empty()) return;
  // MOFA2 needs these two columns wherever there are others.
  const Hdf5Output metadata = root.group("samples_metadata").group(group.name);
  metadata.list("sample", labels);
  metadata.list("group", Names(labels.size(), group.name));
  for (const Annotation& column : exported.annotations) {
    std::vector<float> numbers;
    Names texts;
    for (const std::int64_t row : group.rows) {
      const float value = numbers.emplace_back(column.values[row]);
      if (!column.levels.empty())
        texts.push_back(std::isnan(value) ? "NA" : column.levels[static_cast<std::size_t>(value)]);
    }
    // MOFA2 takes anything called `covariates` for a sign that the model has them.
    const bool is_taken = column.name == "sample" || column.name == "group" || column.name == "covariates";
    const std::string name = is_taken ? "famc_" + column.name : column.name;
    column.levels.empty() ? metadata.list(name, numbers) : metadata.list(name, texts);
  }
}

/// Whether the scores' prior would be the same with its covariates in other units.
bool ignores_units(const Exported& exported, const std::string& input) {
  Query& saved = exported.saved;
  const Side& scores = exported.factors.set.scores;
  const Node covariates = std::ranges::find(saved.model.inputs, input, &Input::name)->values;
  std::vector<Node> terms{scores.value};
  for (const int index : scores.variables) {
    if (const Node prior = saved.model.variables[index].log_prior) terms.push_back(prior);
  }
  Node change = saved.model.graph->constant(0);
  Node size = change;
  for (const Node term : terms) {
    change = change + sum(term->axes, abs(substitute(term, {{covariates, 2 * covariates}}) - term));
    size = size + sum(term->axes, abs(term));
  }
  return evaluate(saved.model, saved.data, saved.posterior, {{change / size}})[0][0] < 1e-3;
}

/// MEFISTO's length scale of each factor, in the covariates' units, and the share of its variance that
/// follows them: the model's `length` and `smooth`. A process with no `smooth` has all of the variance.
void put_smoothness(const Hdf5Output& stats, const Exported& exported,
                    const std::vector<Annotation>& covariates) {
  Query& saved = exported.saved;
  const auto by_factor = [&](const char* name) {
    const auto found = std::ranges::find(saved.model.quantities, name, &Quantity::name);
    return found == saved.model.quantities.end() || found->axes != std::vector{exported.factors.set.factor}
               ? std::vector<float>()
               : summarise(saved.model, saved.data, saved.posterior, {{found->value, found->axes}})[0];
  };
  std::vector<float> lengths = by_factor("length");
  if (lengths.empty()) return;
  if (ignores_units(exported, covariates[0].input)) {
    const Input& input = *std::ranges::find(saved.model.inputs, covariates[0].input, &Input::name);
    const Graph& graph = *saved.model.graph;
    const Axis samples = exported.factors.set.scores.axis;
    const Node centred =
        input.values - (sum({samples}, input.values) / static_cast<double>(graph.size(samples)));
    const Node spread = sqrt(sum(centred->axes, pow(centred, 2)) / graph.volume(centred->axes));
    const float unit = evaluate(saved.model, saved.data, {}, {{spread}})[0][0];
    for (float& length : lengths) length *= unit;
  }
  std::vector<float> scales = by_factor("smooth");
  scales.resize(lengths.size(), 1);
  stats.list("length_scales", lengths);
  stats.list("scales", scales);
}

void put_covariates(const Hdf5Output& root, const Exported& exported, const std::vector<Group>& groups) {
  std::vector<Annotation> covariates = exported.annotations;
  std::erase_if(covariates,
                [](const Annotation& column) { return column.input.empty() || !column.levels.empty(); });
  if (covariates.empty()) return;
  Names names;
  for (const Annotation& column : covariates) names.push_back(column.name);
  root.group("covariates").list("covariates", names);
  for (const Group& group : groups) {
    const auto fill = [&](std::size_t row, std::span<float> values) {
      for (std::size_t at = 0; at < values.size(); ++at) values[at] = covariates[at].values[group.rows[row]];
    };
    // MOFA2 plots against the warped covariates, and famc warps none.
    for (const char* name : {"cov_samples", "cov_samples_transformed"}) {
      root.group(name)
          .blank<float>(group.name, {group.rows.size(), covariates.size()})
          .write_rows(0, group.rows.size(), fill);
    }
  }
  for (const char* name : {"scale_cov", "warping", "model_groups"})
    root.group("smooth_opts").array(name, Names{"False"}, {});
  put_smoothness(root.group("training_stats"), exported, covariates);
}

/// famc keeps no time for each step, so the times are spread evenly over the steps.
void put_training(const Hdf5Output& root, const Exported& exported) {
  const Fit& fit = exported.saved.result.fit;
  const FitOptions& options = exported.saved.result.options;
  std::vector<double> elbos;
  std::vector<double> times;
  std::int64_t last = 0;
  for (const TracePoint& point : fit.trace) {
    elbos.push_back(point.objective);
    times.push_back(fit.optimise_seconds * static_cast<double>(point.step - std::exchange(last, point.step)) /
                    static_cast<double>(fit.steps));
  }
  const Hdf5Output stats = root.group("training_stats");
  stats.list("elbo", elbos);
  stats.list("time", times);
  stats.list("number_factors", std::vector<double>(elbos.size(), exported.factors.table.factors.size()));
  const std::int64_t first = fit.trace.empty() ? 1 : fit.trace[0].step;
  const std::int64_t interval = fit.trace.size() < 2 ? 1 : fit.trace[1].step - first;
  root.list("training_opts", std::vector<std::int64_t>{options.steps.value_or(options.max_steps), interval,
                                                       first, 0, 0, static_cast<std::int64_t>(options.seed)});
}

Notes notes_on(const Exported& exported, const std::vector<Group>& groups) {
  const FactorMatrices& factors = exported.factors;
  Notes notes;
  if (has_repeats(factors.scores.labels) ||
      std::ranges::any_of(factors.views, [](const auto& view) { return has_repeats(view.loadings.labels); }))
    notes.emplace_back("MOFA2 refuses names that repeat, so they got the endings -1, -2 and so on");
  std::vector<std::string_view> names(factors.scores.labels.begin(), factors.scores.labels.end());
  for (const Group& group : groups) {
    names.emplace_back(group.name);
    if (group.index < 0 || group.name == factors.table.views[0].groups[group.index]) continue;
    notes.push_back(fmt::format("the file cannot name a group {}, so it is {}",
                                in_quotes(factors.table.views[0].groups[group.index]),
                                in_quotes(group.name)));
  }
  for (const ViewMatrices& view : factors.views) {
    names.emplace_back(view.name);
    names.insert(names.end(), view.loadings.labels.begin(), view.loadings.labels.end());
  }
  const auto foreign = std::ranges::find_if(names, [](std::string_view name) {
    return std::ranges::any_of(name, [](unsigned char c) { return c > 127; });
  });
  if (foreign != names.end())
    notes.push_back(
        fmt::format("MOFA2 and mofax refuse names that are not ASCII, such as {}", in_quotes(*foreign)));
  if (factors.table.labelled)
    notes.emplace_back("MOFA2 and mofax number the factors; their names are in the dataset 'factors'");
  if (measurable_sets(exported.saved.model).size() > 1)
    notes.push_back(fmt::format("the file holds only the factors along '{}'", factors.table.axis));
  return notes;
}

}  // namespace

Notes write_mofa(const std::filesystem::path& path, const Exported& exported) {
  const FactorMatrices& factors = exported.factors;
  const std::size_t count = factors.table.factors.size();
  const std::vector<Group> groups = groups_of(exported);
  const std::vector<Request> sides = scaled_sides(exported);
  const auto weights = summarise(exported.saved.model, exported.saved.data, exported.saved.posterior,
                                 {sides.begin() + 1, sides.end()});
  Hdf5Output::create(path, [&](const Hdf5Output& root) {
    Names views;
    Names likelihoods;
    for (const ViewMatrices& view : factors.views) {
      Names features(view.loadings.labels.begin(), view.loadings.labels.end());
      make_unique(features);
      root.group("features").list(view.name, features);
      root.group("expectations").group("W").array(view.name, weights[views.size()], {count, features.size()});
      put_view(root,
               {exported.saved.model, exported.saved.data, factors.set.views[views.size()],
                factors.set.scores.axis},
               view, groups);
      views.push_back(view.name);
      likelihoods.emplace_back(likelihood_of(view));
    }
    put_scores(root.group("expectations").group("Z"), exported, sides[0], groups);
    Names samples(factors.scores.labels.begin(), factors.scores.labels.end());
    make_unique(samples);
    Names names;
    for (const Group& group : groups) {
      names.push_back(group.name);
      put_samples(root, exported, samples, group);
      put_variance(root, factors.table, group);
    }
    root.group("views").list("views", views);
    root.group("groups").list("groups", names);
    root.group("model_options").list("likelihoods", likelihoods);
    if (factors.table.labelled) root.list("factors", factors.table.factors);
    put_covariates(root, exported, groups);
    put_training(root, exported);
  });
  return notes_on(exported, groups);
}

}  // namespace famc

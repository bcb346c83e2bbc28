#include "runtime/workflows/network.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <ranges>

#include "runtime/results/analysis/option_values.hpp"
#include "runtime/system/atomic_file.hpp"
#include "runtime/system/keys.hpp"
#include "runtime/workflows/famc.hpp"

namespace famc {

namespace fs = std::filesystem;

namespace {

constexpr int likelihood_draws = 10;
constexpr int calibration_points = 10;

using Values = std::vector<double>;

/// A candidate, and when its fit ends.
struct Choice {
  const Candidate* candidate = nullptr;
  std::optional<std::int64_t> last_step;
  Outcome validation;
};

/// The procedure for one expression data set.
struct Study {
  const NetworkOptions& options;
  const std::vector<Candidate>& candidates;
  Search& search;
  Inputs data;
  std::string name;
  EdgeMatrix prior;
  std::vector<std::uint64_t> groups;

  std::uint64_t seed() const { return candidates[0].fit.seed; }
  std::vector<int> folds(const EdgeMatrix& known) const { return deal_folds(known, groups, seed()); }
  std::vector<Outcome> run_all(std::size_t count, const std::function<Outcome(std::size_t)>& job) const {
    return search.run_all(count, candidates[0].fit, job);
  }
};

NetworkScore score_with_prior(const Values& scores, const Values& prior, const Values& gold, bool overlap) {
  return {score_edges(scores, gold, overlap), score_prior(prior, scores, gold, overlap).aupr};
}

/// `wanted` is NaN at the genes that need no score.
std::vector<Values> baselines_with(const Study& study, const Values& prior, const Values& wanted) {
  Problem problem = study.search.load(study.candidates[0], study.data);
  replace_prior(problem, prior);
  return score_baselines(problem, wanted);
}

/// Scores the tenth of the cells with the least posterior variance, then the fifth, and so on.
void calibrate(const Values& means, const Values& sds, const Values& prior, const Values& gold,
               Outcome& outcome) {
  Values spreads;
  for (std::size_t cell = 0; cell < gold.size(); ++cell) {
    if (!std::isnan(gold[cell]) && !std::isnan(sds[cell])) spreads.push_back(sds[cell]);
  }
  std::ranges::sort(spreads);
  for (std::size_t point = 1; point <= calibration_points && !spreads.empty(); ++point) {
    const double most = spreads[((point * spreads.size()) - 1) / calibration_points];
    Values kept = means;
    for (std::size_t cell = 0; cell < kept.size(); ++cell) kept[cell] = sds[cell] <= most ? means[cell] : NAN;
    outcome.calibration.push_back(score_with_prior(kept, prior, gold, true));
  }
}

/// How a fit ends once its settings are chosen.
Stopping final_stopping(const Study& study, const Problem& problem, const Choice& choice) {
  if (study.options.stop != StopAt::Likelihood) return {.last_step = choice.last_step};
  return {[&problem](const Posterior& posterior) {
    Model model = fork(problem.model);
    return importance_weighted_bound(model, problem.data, posterior, likelihood_draws);
  }};
}

std::uint64_t key_of_stopping(const Study& study, const Choice& choice, bool validates) {
  return hash_of(
      fmt::format("{} {} {}", static_cast<int>(study.options.stop), validates, choice.last_step.value_or(0)));
}

void refuse_divergence(const Fit& fit) {
  if (fit.status == Status::Diverged) throw std::runtime_error("the fit diverged in " + fit.failure);
}

/// Fits with `prior` and scores the cells where `gold` is a number. Only a fit that `validates` may look at
/// those while it runs.
Outcome run_trial(const Study& study, const Choice& choice, const Values& prior, const Values& gold,
                  bool validates) {
  Problem problem = study.search.load(*choice.candidate, study.data);
  replace_prior(problem, prior);
  Stopping stopping = validates ? Stopping() : final_stopping(study, problem, choice);
  if (validates && study.options.stop != StopAt::Convergence && edges_follow_fit(problem.model)) {
    stopping.criterion = [&](const Posterior& posterior) {
      return score_edges(edge_summaries(problem, posterior, {Statistic::Mean})[0], gold).aupr;
    };
  }
  const std::uint64_t key = mix_keys(hash_of(gold), key_of_stopping(study, choice, validates));
  return study.search.run_once(problem, choice.candidate->fit, stopping, key, [&](const Checkpoint& ended) {
    const Fit& fit = *ended.best;
    refuse_divergence(fit);
    std::vector statistics{Statistic::Mean};
    if (validates) statistics.push_back(Statistic::Sd);
    const std::vector<Values> summaries = edge_summaries(problem, fit.posterior, statistics);
    const Values& means = summaries[0];
    Outcome outcome{.status = ended.is_early ? "stopped_early" : status_name(fit.status),
                    .steps = static_cast<double>(fit.steps),
                    .score = score_with_prior(means, prior, gold, false)};
    outcome.score.tf_aupr = mean_aupr_of_tfs(means, gold, study.prior.tfs.size());
    if (!validates) return outcome;
    calibrate(means, summaries[1], prior, gold, outcome);
    outcome.probabilities = bin_probabilities(means, gold);
    return outcome;
  });
}

/// Tries every candidate without the known edges of the first fold of `prior`.
Choice choose(const Study& study, const EdgeMatrix& prior, std::vector<NetworkTest>* table) {
  const std::vector<int> folds = study.folds(prior);
  const Values training = blank_rows(prior.values, folds, 0, false, 0);
  const Values gold = blank_rows(prior.values, folds, 0, true, NAN);
  if (std::ranges::all_of(training, [](double value) { return value == 0; })) {
    throw UserError(
        "too few genes have a known edge to hide a fifth of them\n"
        "  check the overlap above, or make a plain fit, which validates nothing");
  }
  if (std::ranges::count(gold, 0) == 0) {
    throw UserError("the prior has every edge, since any entry but 0 is one",
                    "if it holds scores, set those that you do not trust to 0");
  }
  const std::vector<Outcome> outcomes = study.run_all(study.candidates.size(), [&](std::size_t index) {
    return run_trial(study, {&study.candidates[index]}, training, gold, true);
  });

  std::vector<const Outcome*> order;
  order.reserve(outcomes.size());
  for (const Outcome& outcome : outcomes) order.push_back(&outcome);
  std::ranges::stable_sort(order, {},
                           [](const Outcome* one) { return one->failure.empty() ? -one->score.aupr : 1; });
  if (!order[0]->failure.empty()) order[0]->throw_failure();
  for (const Outcome* outcome : table != nullptr ? order : decltype(order)()) {
    table->push_back({study.name, study.candidates[outcome - outcomes.data()].program.name, *outcome});
  }
  Choice choice{&study.candidates[order[0] - outcomes.data()], std::nullopt, *order[0]};
  if (choice.validation.status == "stopped_early")
    choice.last_step = static_cast<std::int64_t>(choice.validation.steps);
  return choice;
}

/// The baselines get the `prior` that the model had.
NetworkTest make_test(const Study& study, const std::string& name, const Outcome& outcome,
                      const Values& prior, const Values& gold) {
  if (!outcome.failure.empty()) notify(fmt::format("warning: {} failed: {}", name, outcome.failure));
  NetworkTest test{study.name, name, outcome};
  for (const Values& scores : baselines_with(study, prior, gold))
    test.baselines.push_back(
        {score_edges(scores, gold), NAN, mean_aupr_of_tfs(scores, gold, study.prior.tfs.size())});
  return test;
}

NetworkTest validation_test(const Study& study, const Choice& choice) {
  const std::vector<int> folds = study.folds(study.prior);
  return make_test(study, "validation", choice.validation, blank_rows(study.prior.values, folds, 0, false, 0),
                   blank_rows(study.prior.values, folds, 0, true, NAN));
}

/// On the validation genes, with the chosen settings.
void run_controls(const Study& study, const Choice& choice, std::vector<NetworkTest>& table) {
  const std::uint64_t seed = study.seed();
  const std::vector<int> folds = study.folds(study.prior);
  const auto hide = [&](const Values& prior) { return blank_rows(prior, folds, 0, false, 0); };
  const Values gold = blank_rows(study.prior.values, folds, 0, true, NAN);
  const std::vector<std::pair<std::string, Values>> controls = {
      {"shuffled prior", hide(shuffle_rows(study.prior.values, study.prior.tfs.size(), seed))},
      {"no prior", Values(gold.size())},
      {"noisy prior", hide(add_false_edges(study.prior.values, seed))}};
  const std::vector<Outcome> outcomes = study.run_all(controls.size(), [&](std::size_t index) {
    return run_trial(study, choice, controls[index].second, gold, false);
  });
  for (std::size_t index = 0; index < controls.size(); ++index)
    table.push_back(make_test(study, controls[index].first, outcomes[index], controls[index].second, gold));
}

void add_fold(NetworkScore& mean, const NetworkScore& fold) {
  for (const auto figure : std::array<double NetworkScore::*, 5>{
           &NetworkScore::aupr, &NetworkScore::average_precision, &NetworkScore::chance,
           &NetworkScore::prior_aupr, &NetworkScore::tf_aupr})
    mean.*figure += fold.*figure / fold_count;
  mean.edges += fold.edges;
}

/// Each fold has a search of its own, so that its genes steer nothing.
void cross_validate(const Study& study, const Values& truth, std::vector<NetworkTest>& table) {
  const std::vector<int> folds = study.folds(study.prior);
  const bool has_a_choice = study.candidates.size() > 1 || study.options.stop == StopAt::Validation;
  std::vector<Choice> choices;
  for (int fold = 0; fold < fold_count; ++fold) {
    const EdgeMatrix rest{study.prior.genes, study.prior.tfs,
                          blank_rows(study.prior.values, folds, fold, false, 0)};
    choices.push_back(has_a_choice ? choose(study, rest, nullptr) : Choice{study.candidates.data()});
  }
  const std::vector<Outcome> outcomes = study.run_all(choices.size(), [&](std::size_t index) {
    const auto fold = static_cast<int>(index);
    return run_trial(study, choices[index], blank_rows(study.prior.values, folds, fold, false, 0),
                     blank_rows(truth, folds, fold, true, NAN), false);
  });
  const NetworkScore zero{{}, 0, 0};
  NetworkTest mean{study.name, "mean of folds", {.score = zero}};
  for (int fold = 0; fold < fold_count; ++fold) {
    const NetworkTest& test = table.emplace_back(make_test(
        study, fmt::format("fold {}", fold + 1), outcomes[fold],
        blank_rows(study.prior.values, folds, fold, false, 0), blank_rows(truth, folds, fold, true, NAN)));
    mean.outcome.failure += test.outcome.failure;
    add_fold(mean.outcome.score, test.outcome.score);
    mean.baselines.resize(test.baselines.size(), zero);
    for (std::size_t index = 0; index < test.baselines.size(); ++index)
      add_fold(mean.baselines[index], test.baselines[index]);
  }
  mean.outcome.score.edges /= fold_count;
  table.push_back(mean);
}

Result fit_whole_prior(const Study& study, const Choice& choice) {
  Result result{study.search.load(*choice.candidate, study.data), choice.candidate->fit};
  Checkpoint ended =
      study.search.fit(result.problem, result.options, final_stopping(study, result.problem, choice),
                       key_of_stopping(study, choice, false));
  result.fit = *std::move(ended.best);
  refuse_divergence(result.fit);
  notify(fmt::format("Fitted {} with the whole prior, in {} steps.", choice.candidate->program.name,
                     result.fit.steps));
  if (study.options.stop == StopAt::Likelihood)
    notify(fmt::format("Its importance-weighted bound is {:.8g}.", ended.criterion));
  result.option_values = resolve_options(result.problem);
  return result;
}

void save_network_fit(Result& result, const fs::path& folder) {
  const OutputFolder output(folder, IfExists::Overwrite);
  report_progress({"saving the fit"});
  save(result, output, context());
  result.file = fs::absolute(folder / fit_file);
  const std::vector<Quantity>& quantities = result.problem.model.quantities;
  const auto activity = std::ranges::find(quantities, "activity", &Quantity::name);
  if (activity == quantities.end() || activity->axes.size() != 2) return;
  replace_text(folder / activity_file, [&](const Sink& sink) {
    summarise(result, "activity", Statistic::Mean, context(),
              [&](const Labelled& run) { print_table(run, sink); });
  });
}

/// `baselines` are in the network's order.
void score_against_gold(const InferredNetwork& network, const std::vector<Values>& baselines,
                        const EdgeMatrix& gold, const std::string& name, std::vector<NetworkTest>& table) {
  const EdgeMatrix& means = network.means;
  const Values prior = align_edges({means.genes, means.tfs, network.prior}, gold, 0);
  const Values truth = align_edges(gold, means, NAN);
  for (const bool overlap : {false, true}) {
    const auto score_of = [&](const Values& scores) {
      NetworkScore score = score_with_prior(align_edges({means.genes, means.tfs, scores}, gold, NAN), prior,
                                            gold.values, overlap);
      score.tf_aupr = mean_aupr_of_tfs(scores, truth, means.tfs.size());
      return score;
    };
    NetworkTest test{
        name, overlap ? "gold overlap, whole prior" : "gold, whole prior", {.score = score_of(means.values)}};
    std::ranges::transform(baselines, std::back_inserter(test.baselines), score_of);
    table.push_back(test);
  }
}

bool is_expression(const Settings::value_type& binding) { return binding.first == "expression"; }

/// One study for each input called `expression`.
std::vector<Study> list_studies(const Inputs& inputs, const NetworkOptions& options,
                                const std::vector<Candidate>& candidates, Search& search) {
  std::vector<Study> studies;
  for (const auto& own : inputs.bindings) {
    if (!is_expression(own)) continue;
    Inputs data = inputs;
    // The importance-weighted bound is taken over all the samples at once.
    data.may_stream = options.stop != StopAt::Likelihood;
    std::erase_if(data.bindings, is_expression);
    data.bindings.insert(data.bindings.begin(), own);
    const Problem problem = search.load(candidates[0], data);
    notify(describe_inputs(problem.inputs) + "\n");
    const EdgeMatrix prior = prior_of(problem);
    studies.push_back(
        {options, candidates, search, data, own.second, prior, read_groups(options.groups, prior.genes)});
  }
  if (studies.empty()) throw UserError("give the expression matrix: " + option("data", "expression=PATH"));
  return studies;
}

std::vector<std::string> fit_folders(std::int64_t count) {
  std::vector<std::string> names;
  for (int index = 1; index <= count; ++index)
    names.push_back(count > 1 ? fmt::format("fit{}", index) : "fit");
  return names;
}

/// The run that is overwritten may have had more data sets, or fewer.
void replace_earlier_fits(const OutputFolder& folder) {
  std::ifstream evaluation(folder.path / "evaluation.tsv");
  std::int64_t count = 0;
  for (std::string line; std::getline(evaluation, line);)
    count += line.find("\tvalidation\t") != line.npos ? 1 : 0;
  for (const std::string& name : fit_folders(count)) folder.replace_too(name);
}

Table table_of(const std::vector<NetworkTest>& tests, const std::string& kind) {
  Table table{{"data", kind, "aupr", "average_precision", "chance", "prior_aupr", "edges"}};
  if (kind == "candidate") table.columns.pop_back();
  if (kind == "candidate") table.columns.insert(table.columns.end(), {"steps", "seconds", "status", "note"});
  for (const auto& [data, name, outcome, baselines] : tests) {
    const auto figure = [&](double value, int digits = 4) {
      return Cell(outcome.failure.empty() ? value : NAN, digits);
    };
    const NetworkScore& s = outcome.score;
    auto& row = table.rows.emplace_back(std::vector<Cell>{
        data, name, figure(s.aupr), figure(s.average_precision), figure(s.chance), figure(s.prior_aupr)});
    if (kind == "candidate")
      row.insert(row.end(), {figure(outcome.steps, 10), figure(outcome.seconds, 3), outcome.status,
                             outcome.first_line()});
    if (kind != "candidate") row.push_back(figure(static_cast<double>(s.edges), 10));
  }
  return table;
}

/// The model's figure, and then each baseline's.
std::vector<Cell> side_by_side(const NetworkTest& test, double NetworkScore::* figure) {
  std::vector<Cell> cells{{test.outcome.failure.empty() ? test.outcome.score.*figure : NAN, 4}};
  for (const NetworkScore& baseline : test.baselines) cells.emplace_back(baseline.*figure, 4);
  cells.resize(1 + baseline_names.size(), Cell(NAN));
  return cells;
}

Table evaluation_table(const std::vector<NetworkTest>& tests) {
  Table table = table_of(tests, "test");
  for (const char* name : baseline_names) table.columns.push_back(fmt::format("{}_aupr", name));
  table.columns.emplace_back("tf_aupr");
  for (const char* name : baseline_names) table.columns.push_back(fmt::format("{}_tf_aupr", name));
  for (std::size_t index = 0; index < tests.size(); ++index) {
    const auto row = std::back_inserter(table.rows[index]);
    std::ranges::copy(side_by_side(tests[index], &NetworkScore::aupr) | std::views::drop(1), row);
    std::ranges::copy(side_by_side(tests[index], &NetworkScore::tf_aupr), row);
  }
  return table;
}

Table probability_table(const std::vector<NetworkTest>& tests) {
  Table table{{"data", "from", "to", "pairs", "promised", "found"}};
  for (const NetworkTest& test : tests) {
    for (const ProbabilityBin& bin : test.outcome.probabilities)
      table.rows.push_back({test.data, bin.from, bin.to, {bin.cells, 10}, {bin.promised, 4}, {bin.found, 4}});
  }
  return table;
}

}  // namespace

std::map<std::string, Table> NetworkStudy::tables() const {
  return {{"search", table_of(search, "candidate")},
          {"evaluation", evaluation_table(evaluation)},
          {"calibration", table_of(calibration, "share")},
          {"probabilities", probability_table(evaluation)}};
}

Table NetworkStudy::overview() const {
  Table table{{"test", "aupr", "model"}};
  table.columns.insert(table.columns.end(), baseline_names.begin(), baseline_names.end());
  table.columns.insert(table.columns.end(), {"chance", "prior"});
  for (const NetworkTest& test : evaluation) {
    const bool is_alone = evaluation.front().data == evaluation.back().data;
    std::vector<Cell> pooled{is_alone ? test.name : test.data + ": " + test.name, "pooled"};
    std::ranges::copy(side_by_side(test, &NetworkScore::aupr), std::back_inserter(pooled));
    for (const double figure : {test.outcome.score.chance, test.outcome.score.prior_aupr})
      pooled.emplace_back(test.outcome.failure.empty() ? figure : NAN, 4);
    std::vector<Cell> by_tf{"", "mean of TFs"};
    std::ranges::copy(side_by_side(test, &NetworkScore::tf_aupr), std::back_inserter(by_tf));
    by_tf.resize(pooled.size(), "");
    table.rows.insert(table.rows.end(), {pooled, by_tf});
  }
  return table;
}

std::vector<std::string> network_files(const Inputs& inputs) {
  std::vector<std::string> names = fit_folders(std::ranges::count_if(inputs.bindings, is_expression));
  names.insert(names.end(), {"search.tsv", "evaluation.tsv", "calibration.tsv", "probabilities.tsv",
                             "edges.tsv", "scores.tsv", tables_file});
  return names;
}

NetworkStudy network(const std::vector<Candidate>& candidates, const Inputs& inputs,
                     const NetworkOptions& options, const Context& context, const OutputFolder* folder) {
  const InContext in(folder == nullptr ? context : folder->with_scratch(context));
  if (candidates.empty()) throw UserError("there is no model to fit");
  if (folder != nullptr && folder->if_exists == IfExists::Overwrite) replace_earlier_fits(*folder);
  Search search(folder);
  const std::vector<Study> studies = list_studies(inputs, options, candidates, search);
  const std::optional<EdgeMatrix> gold =
      options.gold.empty() ? std::nullopt : std::optional(read_edges(options.gold, 0));
  std::vector<Values> truths;
  truths.reserve(studies.size());
  for (const Study& study : studies)
    truths.push_back(gold ? align_edges(*gold, study.prior, NAN) : study.prior.values);

  NetworkStudy found;
  std::vector<InferredNetwork> networks;
  for (const Study& study : studies) {
    const Choice choice = choose(study, study.prior, &found.search);
    found.evaluation.push_back(validation_test(study, choice));
    for (double point = 0; const NetworkScore& score : choice.validation.calibration)
      found.calibration.push_back({study.name, Cell(++point / calibration_points).text, {.score = score}});
    search.save_tables(found.tables());
    const std::size_t index = networks.size();
    Result& result = found.fits.emplace_back(fit_whole_prior(study, choice));
    if (folder != nullptr) save_network_fit(result, folder->path / network_files(inputs)[index]);
    networks.push_back(summarise_network(result));
    if (folder != nullptr) found.fits.clear();
    if (options.controls) run_controls(study, choice, found.evaluation);
    if (options.cross_validate) cross_validate(study, truths[index], found.evaluation);
    if (gold)
      score_against_gold(networks.back(), baselines_with(study, study.prior.values, truths[index]), *gold,
                         study.name, found.evaluation);
  }
  found.network = consensus(networks);
  if (gold && networks.size() > 1)
    score_against_gold(found.network, {}, *gold, "consensus", found.evaluation);
  if (folder == nullptr) return found;
  report_progress({"writing the edges"});
  replace_text(folder->path / "scores.tsv", scores_tsv(found.network));
  std::map<std::string, Table> tables = found.tables();
  tables["edges"] = edge_table(found.network, options.top);
  search.save_tables(tables);
  search.remove_checkpoints();
  return found;
}

GoldScore score(const std::string& scores, const std::string& gold, const std::string& prior, bool overlap,
                const Context& context) {
  const InContext in(context);
  const EdgeMatrix truth = read_edges(gold, 0);
  const Values values = align_edges(read_edges(scores, NAN), truth, NAN);
  GoldScore found{{score_edges(values, truth.values, overlap), NAN},
                  std::ranges::count_if(values, [](double value) { return std::isnan(value); })};
  if (found.edges == 0)
    throw UserError(gold + " has no edge" + (overlap ? " among the cells with a score" : ""));
  if (!prior.empty())
    found.prior_aupr =
        score_prior(align_edges(read_edges(prior, 0), truth, 0), values, truth.values, overlap).aupr;
  return found;
}

}  // namespace famc

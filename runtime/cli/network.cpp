// `famc network`: the procedure of PMF-GRN, for any model with its names. Settings are chosen on genes whose
// known edges are hidden, and the winner is fitted again with the whole prior.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "compiler/error.hpp"
#include "runtime/cli/commands.hpp"
#include "runtime/cli/console.hpp"
#include "runtime/cli/load.hpp"
#include "runtime/cli/network_files.hpp"
#include "runtime/cli/search.hpp"
#include "runtime/cli/summary.hpp"
#include "runtime/results/analysis/network_fit.hpp"
#include "runtime/results/analysis/predictive.hpp"
#include "runtime/results/store/saved_fit.hpp"
#include "runtime/system/atomic_file.hpp"
#include "runtime/system/keys.hpp"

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
  const Arguments& arguments;
  const std::vector<Candidate>& candidates;
  Search& search;
  Inputs data;
  std::string name;
  EdgeMatrix prior;
};

struct Tables {
  Rows search{{"data", "candidate", "aupr", "average_precision", "chance", "prior_aupr", "steps", "seconds",
               "status", "note"}};
  Rows evaluation{{"data", "test", "aupr", "average_precision", "chance", "prior_aupr", "edges"}};
  Rows calibration{{"data", "share", "aupr", "average_precision", "chance", "prior_aupr", "edges"}};
};

/// In the order of the tables' columns.
Values figures_of(const Values& scores, const Values& prior, const Values& gold, bool overlap) {
  const EdgeScore score = score_edges(scores, gold, overlap);
  return {score.aupr, score.average_precision, score.chance, score_prior(prior, scores, gold, overlap).aupr,
          static_cast<double>(score.edges)};
}

void add_row(Rows& rows, const std::string& data, const std::string& label, const Values& figures) {
  auto& row = rows.emplace_back(std::vector{data, label});
  for (const double figure : figures) row.push_back(number_field(figure, figure > 1 ? 10 : 4));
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
    outcome.figures[fmt::format("calibration{}", point)] = figures_of(kept, prior, gold, true);
  }
}

/// How a fit ends once its settings are chosen.
Stopping final_stopping(const Study& study, Problem& problem, const Choice& choice) {
  if (study.arguments.edges.stop != "likelihood") return {.last_step = choice.last_step};
  return {[&problem](const Posterior& posterior) {
    return importance_weighted_bound(problem.model, problem.data, posterior, likelihood_draws);
  }};
}

/// Fits with `prior` and scores the cells where `gold` is a number. Only a fit that `validates` may look at
/// those while it runs.
Outcome run_trial(const Study& study, const Choice& choice, const Values& prior, const Values& gold,
                  bool validates) {
  Problem problem = study.search.load(*choice.candidate, study.data);
  replace_prior(problem, prior);
  const std::string& stop = study.arguments.edges.stop;
  Stopping stopping = validates ? Stopping() : final_stopping(study, problem, choice);
  if (validates && stop != "convergence") {
    stopping.criterion = [&](const Posterior& posterior) {
      return score_edges(edge_summary(problem, posterior, Statistic::Mean), gold).aupr;
    };
  }
  const std::string rule = fmt::format("{} {} {}", stop, validates, choice.last_step.value_or(0));
  return study.search.run_once(problem, choice.candidate->fit, mix_keys(hash_of(gold), hash_of(rule)), [&] {
    const StoppedFit stopped = fit_and_stop(problem, choice.candidate->fit, stopping);
    const Values means = edge_summary(problem, stopped.fit.posterior, Statistic::Mean);
    Outcome outcome{.status = stopped.early ? "stopped_early" : status_name(stopped.fit.status)};
    outcome.figures = {{"score", figures_of(means, prior, gold, false)},
                       {"steps", {static_cast<double>(stopped.fit.steps)}}};
    if (validates)
      calibrate(means, edge_summary(problem, stopped.fit.posterior, Statistic::Sd), prior, gold, outcome);
    return outcome;
  });
}

[[noreturn]] void give_up(const Outcome& outcome) {
  if (outcome.is_mistake) throw UserError(outcome.failure);
  throw std::runtime_error(outcome.failure);
}

/// Tries every candidate without the known edges of the first fold of `prior`.
Choice choose(const Study& study, const EdgeMatrix& prior, Rows* table) {
  const std::vector<int> folds = deal_folds(prior, study.arguments.fit.seed);
  const Values training = blank_rows(prior.values, folds, 0, false, 0);
  const Values gold = blank_rows(prior.values, folds, 0, true, NAN);
  if (std::ranges::all_of(training, [](double value) { return value == 0; })) {
    throw UserError(
        "too few genes have a known edge to hide a fifth of them\n"
        "  check the overlap above, or use famc fit, which validates nothing");
  }
  const std::vector<Outcome> outcomes = study.search.run_all(study.candidates.size(), [&](std::size_t index) {
    return run_trial(study, {&study.candidates[index]}, training, gold, true);
  });

  std::vector<const Outcome*> order;
  order.reserve(outcomes.size());
  for (const Outcome& outcome : outcomes) order.push_back(&outcome);
  std::ranges::stable_sort(order, {},
                           [](const Outcome* one) { return one->failure.empty() ? -(*one)["score"] : 1; });
  if (!order[0]->failure.empty()) give_up(*order[0]);
  for (const Outcome* outcome : table != nullptr ? order : decltype(order)()) {
    const bool failed = !outcome->failure.empty();
    Values figures(6, NAN);
    if (!failed) {
      figures = outcome->figures.at("score");
      figures.back() = (*outcome)["steps"];
      figures.push_back(std::round(100 * (*outcome)["seconds"]) / 100);
    }
    add_row(*table, study.name, study.candidates[outcome - outcomes.data()].name, figures);
    table->back().push_back(outcome->status);
    table->back().push_back(outcome->failure.substr(0, outcome->failure.find('\n')));
  }
  Choice choice{&study.candidates[order[0] - outcomes.data()], std::nullopt, *order[0]};
  if (choice.validation.status == "stopped_early")
    choice.last_step = static_cast<std::int64_t>(choice.validation["steps"]);
  return choice;
}

/// A failed fit is a row without figures.
Values figures_or_gaps(const std::string& test, const Outcome& outcome) {
  if (outcome.failure.empty()) return outcome.figures.at("score");
  print_notice(fmt::format("warning: {} failed: {}\n", test, outcome.failure));
  return Values(5, NAN);
}

/// On the validation genes, with the chosen settings.
void run_controls(const Study& study, const Choice& choice, Rows& table) {
  const std::uint64_t seed = study.arguments.fit.seed;
  const std::vector<int> folds = deal_folds(study.prior, seed);
  const auto hide = [&](const Values& prior) { return blank_rows(prior, folds, 0, false, 0); };
  const Values gold = blank_rows(study.prior.values, folds, 0, true, NAN);
  const std::vector<std::pair<std::string, Values>> controls = {
      {"shuffled prior", hide(shuffle_rows(study.prior.values, study.prior.tfs.size(), seed))},
      {"no prior", Values(gold.size())},
      {"noisy prior", hide(add_false_edges(study.prior.values, seed))}};
  const std::vector<Outcome> outcomes = study.search.run_all(controls.size(), [&](std::size_t index) {
    return run_trial(study, choice, controls[index].second, gold, false);
  });
  for (std::size_t index = 0; index < controls.size(); ++index)
    add_row(table, study.name, controls[index].first,
            figures_or_gaps(controls[index].first, outcomes[index]));
}

/// Each fold has a search of its own, so that its genes steer nothing.
void cross_validate(const Study& study, const Values& truth, Rows& table) {
  const std::vector<int> folds = deal_folds(study.prior, study.arguments.fit.seed);
  const bool has_a_choice = study.candidates.size() > 1 || study.arguments.edges.stop == "validation";
  std::vector<Choice> choices;
  for (int fold = 0; fold < fold_count; ++fold) {
    const EdgeMatrix rest{study.prior.genes, study.prior.tfs,
                          blank_rows(study.prior.values, folds, fold, false, 0)};
    choices.push_back(has_a_choice ? choose(study, rest, nullptr) : Choice{study.candidates.data()});
  }
  const std::vector<Outcome> outcomes = study.search.run_all(choices.size(), [&](std::size_t index) {
    const auto fold = static_cast<int>(index);
    return run_trial(study, choices[index], blank_rows(study.prior.values, folds, fold, false, 0),
                     blank_rows(truth, folds, fold, true, NAN), false);
  });
  Values mean(5);
  for (int fold = 0; fold < fold_count; ++fold) {
    const std::string test = fmt::format("fold {}", fold + 1);
    const Values figures = figures_or_gaps(test, outcomes[fold]);
    add_row(table, study.name, test, figures);
    for (std::size_t i = 0; i < mean.size(); ++i) mean[i] += figures[i] / fold_count;
  }
  add_row(table, study.name, "mean of folds", mean);
}

InferredNetwork fit_whole_prior(const Study& study, const Choice& choice, const fs::path& folder) {
  const OutputFolder output(folder, IfExists::Overwrite);
  Problem problem = study.search.load(*choice.candidate, study.data);
  const FitOptions& options = choice.candidate->fit;
  require_memory(problem, options);
  const StoppedFit stopped = fit_and_stop(problem, options, final_stopping(study, problem, choice));
  write_fit(folder / fit_file, problem, options, stopped.fit);
  replace_text(folder / summary_file, summary_json(problem, options, stopped.fit, {}, {}));
  print_notice(fmt::format("Fitted {} with the whole prior, in {} steps.\n", choice.candidate->name,
                           stopped.fit.steps));
  if (study.arguments.edges.stop == "likelihood")
    print_notice(fmt::format("Its importance-weighted bound is {:.8g}.\n", stopped.criterion));
  write_activity(folder, problem, stopped.fit.posterior);
  return summarise_network(problem, stopped.fit.posterior);
}

void score_against_gold(const InferredNetwork& network, const EdgeMatrix& gold, const std::string& name,
                        Rows& table) {
  const Values scores = align_edges(network.means, gold, NAN);
  const Values prior = align_edges({network.means.genes, network.means.tfs, network.prior}, gold, 0);
  add_row(table, name, "gold, whole prior", figures_of(scores, prior, gold.values, false));
  add_row(table, name, "gold overlap, whole prior", figures_of(scores, prior, gold.values, true));
}

/// One study for each `--data expression=...`.
std::vector<Study> list_studies(const Arguments& arguments, const std::vector<Candidate>& candidates,
                                Search& search) {
  const auto is_expression = [](const auto& binding) { return binding.first == "expression"; };
  std::vector<Study> studies;
  for (const auto& own : arguments.data.bindings) {
    if (!is_expression(own)) continue;
    Inputs data = arguments.data;
    // The importance-weighted bound is taken over all the samples at once.
    data.may_stream = arguments.edges.stop != "likelihood";
    std::erase_if(data.bindings, is_expression);
    data.bindings.insert(data.bindings.begin(), own);
    const Problem problem = search.load(candidates[0], data);
    print_notice(describe_inputs(problem.inputs) + "\n");
    studies.push_back({arguments, candidates, search, data, own.second, prior_of(problem)});
  }
  if (studies.empty()) throw UserError("give the expression matrix: --data expression=PATH");
  return studies;
}

void save_tables(const fs::path& folder, const Tables& tables) {
  replace_text(folder / "search.tsv", as_tsv(tables.search));
  replace_text(folder / "evaluation.tsv", as_tsv(tables.evaluation));
  replace_text(folder / "calibration.tsv", as_tsv(tables.calibration));
}

}  // namespace

void run_network(const Arguments& arguments) {
  const EdgeOptions& options = arguments.edges;
  const fs::path folder = arguments.folder;
  const std::vector<Candidate> candidates = list_candidates(arguments);
  const auto count = std::ranges::count(arguments.data.bindings, "expression",
                                        [](const auto& binding) { return binding.first; });
  std::vector<std::string> results;
  for (int index = 1; index <= count; ++index)
    results.push_back(count > 1 ? fmt::format("fit{}", index) : "fit");
  results.insert(results.end(),
                 {"search.tsv", "evaluation.tsv", "calibration.tsv", "edges.tsv", "scores.tsv"});
  Search search(arguments, results);
  const std::vector<Study> studies = list_studies(arguments, candidates, search);
  const std::optional<EdgeMatrix> gold =
      options.gold.empty() ? std::nullopt : std::optional(read_edges(options.gold, 0));
  std::vector<Values> truths;
  truths.reserve(studies.size());
  for (const Study& study : studies)
    truths.push_back(gold ? align_edges(*gold, study.prior, NAN) : study.prior.values);

  Tables tables;
  std::vector<InferredNetwork> networks;
  for (const Study& study : studies) {
    const Choice choice = choose(study, study.prior, &tables.search);
    add_row(tables.evaluation, study.name, "validation", choice.validation.figures.at("score"));
    for (int point = 1; point <= calibration_points; ++point) {
      const auto figures = choice.validation.figures.find(fmt::format("calibration{}", point));
      if (figures == choice.validation.figures.end()) break;
      add_row(tables.calibration, study.name, number_field(1.0 * point / calibration_points),
              figures->second);
    }
    save_tables(folder, tables);
    const std::size_t index = networks.size();
    networks.push_back(fit_whole_prior(study, choice, folder / results[index]));
    if (options.controls) run_controls(study, choice, tables.evaluation);
    if (options.cross_validate) cross_validate(study, truths[index], tables.evaluation);
    if (gold) score_against_gold(networks.back(), *gold, study.name, tables.evaluation);
  }
  const InferredNetwork network = consensus(networks);
  write_edges(folder, network, options.top);
  if (gold && networks.size() > 1) score_against_gold(network, *gold, "consensus", tables.evaluation);
  save_tables(folder, tables);

  if (networks.size() == 1) {
    for (auto& row : tables.evaluation) row.erase(row.begin());
  }
  print_result(as_columns(tables.evaluation));
  print_notice(fmt::format("Saved in {}\n", folder.string()));
}

}  // namespace famc

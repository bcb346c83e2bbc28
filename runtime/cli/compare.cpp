// `famc compare`: every candidate is fitted without the same entries, and judged on them.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "compiler/error.hpp"
#include "runtime/cli/commands.hpp"
#include "runtime/cli/console.hpp"
#include "runtime/cli/load.hpp"
#include "runtime/cli/search.hpp"
#include "runtime/data/allocate.hpp"
#include "runtime/results/analysis/predictive.hpp"
#include "runtime/results/store/saved_fit.hpp"
#include "runtime/system/atomic_file.hpp"
#include "runtime/system/keys.hpp"
#include "runtime/system/memory.hpp"
#include "runtime/system/team.hpp"

namespace famc {

namespace fs = std::filesystem;

namespace {

constexpr const char* comparison_file = "comparison.tsv";
constexpr const char* best_folder = "best";
/// Candidates that are closer than this many standard errors cannot be told apart.
constexpr double clear_lead = 2;

double total(const std::vector<double>& values) { return std::accumulate(values.begin(), values.end(), 0.0); }

/// Why the ELBO is no bound on the evidence, so that it says nothing beside another; empty if it is one.
std::string elbo_caveat(const Model& model) {
  if (!model.targets.empty()) return "penalties";
  return std::ranges::count(model.variables, Guide::Point, &Variable::guide) > 0 ? "point estimates" : "";
}

Outcome fit_and_predict(Problem& problem, const FitOptions& options, const HeldOut& held) {
  const Fit result = fit(problem.model, problem.data, options);
  Outcome outcome{.status = status_name(result.status)};
  if (result.status == Status::Diverged) {
    outcome.failure = "diverged in " + result.failure;
    return outcome;
  }
  const Prediction prediction = predict_held_out(problem.model, problem.data, result.posterior, held);
  const double count = total(prediction.counts);
  outcome.figures = {{"row_log_densities", prediction.log_densities},
                     {"row_counts", prediction.counts},
                     {"lpd", {total(prediction.log_densities) / count}},
                     {"rmse", {std::sqrt(prediction.squared_error / count)}},
                     {"projection", {prediction.scored.projection}},
                     {"squares", {prediction.scored.squares}},
                     {"elbo", {result.elbo}},
                     {"elbo_se", {result.elbo_se}},
                     {"steps", {static_cast<double>(result.steps)}}};
  outcome.texts = {{"entries", fmt::to_string(prediction.scored.entries)},
                   {"measures", fmt::to_string(prediction.scored.measures)},
                   {"elbo_caveat", elbo_caveat(problem.model)}};
  return outcome;
}

Outcome run_candidate(Search& search, const Arguments& arguments, const Candidate& candidate, int repeat) {
  Problem problem = search.load(candidate, arguments.data);
  const HeldOut held = hold_out(problem.model, problem.data, arguments.search.holdout, arguments.fit.seed);
  std::uint64_t context = 0;
  for (const auto& [input, hidden] : held) context = mix_keys(context, hash_of(hidden.values));
  FitOptions options = candidate.fit;
  options.seed += repeat;
  return search.run_once(problem, options, context, [&] { return fit_and_predict(problem, options, held); });
}

/// A candidate over all of its seeds.
struct Standing {
  const Candidate* candidate = nullptr;
  std::vector<const Outcome*> fits;  ///< those that can be scored
  const Outcome* failed = nullptr;
  int group = 0;  ///< from 1; only candidates in one group can be ranked against each other
  int rank = 0;
  double diff = NAN;
  double diff_se = NAN;
  bool tied = false;

  double mean(const char* figure) const {
    double sum = 0;
    for (const Outcome* outcome : fits) sum += (*outcome)[figure];
    return sum / static_cast<double>(fits.size());
  }

  double seed_sd(const char* figure) const {
    double sum = 0;
    for (const Outcome* outcome : fits) sum += std::pow((*outcome)[figure] - mean(figure), 2);
    return fits.size() < 2 ? NAN : std::sqrt(sum / static_cast<double>(fits.size() - 1));
  }

  /// Of the mean log density, from the seeds alone.
  double seed_variance() const {
    return fits.size() < 2 ? 0 : std::pow(seed_sd("lpd"), 2) / static_cast<double>(fits.size());
  }

  std::vector<double> row_log_densities() const {
    std::vector<double> rows(fits[0]->figures.at("row_counts").size());
    for (const Outcome* outcome : fits) {
      const std::vector<double>& own = outcome->figures.at("row_log_densities");
      for (std::size_t row = 0; row < rows.size(); ++row)
        rows[row] += own[row] / static_cast<double>(fits.size());
    }
    return rows;
  }

  std::string status() const {
    if (fits.empty()) return failed->status;
    const auto unfinished = std::ranges::find(fits, status_name(Status::MaxSteps), &Outcome::status);
    return (unfinished == fits.end() ? fits[0] : *unfinished)->status;
  }
};

bool same_values(const Outcome& a, const Outcome& b) {
  return a.texts.at("entries") == b.texts.at("entries") &&
         std::abs(a["projection"] - b["projection"]) <= 1e-5 * std::sqrt(a["squares"]);
}

/// Empty if the two can be ranked.
std::string obstacle_to_ranking(const Standing& one, const Standing& other) {
  const Outcome& a = *one.fits[0];
  const Outcome& b = *other.fits[0];
  if (!same_values(a, b)) return "they observe different values, so not even their RMSEs compare";
  if (a.texts.at("measures") == b.texts.at("measures")) return "";
  return "one gives a density where the other gives a probability; compare their RMSEs";
}

/// The error of a difference in means, with the entries of one row taken as one cluster.
void compare_with(const Standing& best, Standing& standing) {
  const std::vector<double>& counts = best.fits[0]->figures.at("row_counts");
  const std::vector<double> own = standing.row_log_densities();
  const std::vector<double> theirs = best.row_log_densities();
  standing.diff = standing.mean("lpd") - best.mean("lpd");
  double squares = 0;
  for (std::size_t row = 0; row < counts.size(); ++row)
    squares += std::pow(own[row] - theirs[row] - (counts[row] * standing.diff), 2);
  const auto rows = static_cast<double>(counts.size());
  standing.diff_se = std::sqrt(squares * rows / (rows - 1)) / total(counts);
  const double variance = std::pow(standing.diff_se, 2) + standing.seed_variance() + best.seed_variance();
  standing.tied = -standing.diff <= clear_lead * std::sqrt(variance);
}

/// Best first within each group, the groups in the order of the command line, and the failures last.
std::vector<Standing> rank_candidates(std::vector<Standing> standings) {
  std::vector<const Standing*> founders;
  for (Standing& standing : standings) {
    if (standing.fits.empty()) continue;
    const auto same = std::ranges::find_if(
        founders, [&](const Standing* founder) { return obstacle_to_ranking(*founder, standing).empty(); });
    standing.group = static_cast<int>(same - founders.begin()) + 1;
    if (same == founders.end()) founders.push_back(&standing);
  }
  std::ranges::stable_sort(standings, {}, [](const Standing& standing) {
    const bool failed = standing.fits.empty();
    return std::tuple(failed, standing.group, failed ? 0 : -standing.mean("lpd"));
  });
  const Standing* best = standings.data();
  for (Standing& standing : standings) {
    if (standing.fits.empty()) break;
    if (standing.group != best->group) best = &standing;
    standing.rank = static_cast<int>(&standing - best) + 1;
    compare_with(*best, standing);
  }
  return standings;
}

std::string first_line(const std::string& text) { return text.substr(0, text.find('\n')); }

std::string note_on(const Standing& standing, const Standing& first) {
  if (standing.fits.empty()) return first_line(standing.failed->failure);
  std::string note;
  const auto add = [&](const std::string& text) { note += (note.empty() ? "" : "; ") + text; };
  if (standing.group != first.group)
    add(fmt::format("not ranked against {}: {}", first.candidate->name,
                    obstacle_to_ranking(standing, first)));
  if (standing.rank > 1 && standing.tied) add("cannot be told apart from the best");
  if (const std::string& caveat = standing.fits[0]->texts.at("elbo_caveat"); !caveat.empty())
    add("its ELBO has " + caveat + ", and compares with no other");
  if (standing.failed != nullptr) add("a seed is left out: " + first_line(standing.failed->failure));
  return note;
}

Rows full_table(const std::vector<Standing>& standings) {
  Rows rows{{"candidate", "heldout_lpd", "diff", "diff_se", "heldout_rmse", "elbo", "elbo_se", "status",
             "group", "rank", "tied", "seeds", "lpd_seed_sd", "elbo_seed_sd", "steps", "seconds", "note"}};
  for (const Standing& s : standings) {
    const auto whole = [&](int value) { return s.fits.empty() ? "NA" : fmt::to_string(value); };
    const double elbo_se = s.mean("elbo_se") / std::sqrt(static_cast<double>(s.fits.size()));
    rows.push_back({s.candidate->name, number_field(s.mean("lpd"), 8), number_field(s.diff),
                    number_field(s.diff_se), number_field(s.mean("rmse")), number_field(s.mean("elbo"), 10),
                    number_field(elbo_se, 3), s.status(), whole(s.group), whole(s.rank),
                    whole(s.tied ? 1 : 0), fmt::to_string(s.fits.size()), number_field(s.seed_sd("lpd"), 3),
                    number_field(s.seed_sd("elbo"), 3), number_field(s.mean("steps")),
                    number_field(s.mean("seconds"), 3), note_on(s, standings[0])});
  }
  return rows;
}

Rows short_table(const std::vector<Standing>& standings) {
  Rows rows{{"rank", "candidate", "held-out lpd", "behind by", "RMSE", "ELBO", "seconds", "status"}};
  for (const Standing& s : standings) {
    if (s.rank == 1 && s.group > 1) rows.push_back({""});
    rows.push_back({s.rank > 0 ? fmt::to_string(s.rank) : "", s.candidate->name,
                    number_field(s.mean("lpd"), 5),
                    s.rank > 1 ? fmt::format("{:.2g} +/- {:.2g}", std::abs(s.diff), s.diff_se) : "",
                    number_field(s.mean("rmse"), 4), number_field(s.mean("elbo"), 7),
                    number_field(s.mean("seconds"), 2), s.status()});
  }
  return rows;
}

std::string verdict(const std::vector<Standing>& standings) {
  std::string text = "\n";
  for (const Standing& standing : standings) {
    const std::string note = note_on(standing, standings[0]);
    if (!note.empty()) text += fmt::format("{}: {}\n", standing.candidate->name, note);
  }
  return text;
}

int refit(const Arguments& arguments, const std::vector<Standing>& standings) {
  if (std::ranges::count(standings, 2, &Standing::group) > 0) {
    print_error("nothing was refitted: the candidates cannot all be ranked, so there is no one winner");
    return exit_mistake;
  }
  const Candidate& winner = *standings[0].candidate;
  print_notice(fmt::format("\nFitting {} to all the data.\n", winner.name));
  Arguments full = arguments;
  full.model = winner.model;
  full.settings = winner.settings;
  full.fit.kl_weight = winner.fit.kl_weight;
  full.folder = fs::path(arguments.folder) / best_folder;
  return run_fit(full);
}

/// Shows how the first candidate that binds has understood the data. If none does, the first fault is thrown.
void describe_data(Search& search, const std::vector<Candidate>& candidates, const Inputs& data) {
  std::string first_fault;
  for (const Candidate& candidate : candidates) {
    try {
      const Problem problem = search.load(candidate, data);
      require_room(Work::Summarise, static_cast<double>(data_bytes(problem.data)),
                   "scoring " + candidate.name,
                   "compare on some of the samples, and fit the winner to all of them");
      print_notice(describe_inputs(problem.inputs) + "\n");
      return;
    } catch (const UserError& error) {
      if (first_fault.empty()) first_fault = error.what();
    }
  }
  throw UserError(first_fault);
}

std::vector<Outcome> run_candidates(const Arguments& arguments, const std::vector<Candidate>& candidates) {
  Search search(arguments, {comparison_file, best_folder});
  describe_data(search, candidates, arguments.data);
  const auto seeds = static_cast<std::size_t>(arguments.search.seeds);
  return search.run_all(candidates.size() * seeds, [&](std::size_t job) {
    return run_candidate(search, arguments, candidates[job / seeds], static_cast<int>(job % seeds));
  });
}

}  // namespace

int run_compare(const Arguments& arguments) {
  const std::vector<Candidate> candidates = list_candidates(arguments);
  const std::vector<Outcome> outcomes = run_candidates(arguments, candidates);
  if (!team::leads()) return exit_success;
  const team::Alone alone;
  if (std::ranges::all_of(outcomes, &Outcome::is_mistake)) throw UserError(outcomes[0].failure);

  std::vector<Standing> standings;
  const auto seeds = static_cast<std::size_t>(arguments.search.seeds);
  for (std::size_t job = 0; job < outcomes.size(); ++job) {
    if (job % seeds == 0) standings.push_back({&candidates[job / seeds]});
    if (outcomes[job].failure.empty()) {
      standings.back().fits.push_back(&outcomes[job]);
    } else {
      standings.back().failed = &outcomes[job];
    }
  }
  standings = rank_candidates(std::move(standings));
  const fs::path file = fs::path(arguments.folder) / comparison_file;
  fs::create_directories(arguments.folder);
  replace_text(file, as_tsv(full_table(standings)));
  print_result(as_columns(short_table(standings)));
  print_notice(verdict(standings) + fmt::format("Saved in {}\n", file.string()));
  if (standings[0].fits.empty()) return exit_failure;
  return arguments.search.refit ? refit(arguments, standings) : exit_success;
}

}  // namespace famc

#include "runtime/workflows/compare.hpp"

#include <fmt/format.h>

#include <numeric>

#include "runtime/results/store/resume.hpp"
#include "runtime/system/keys.hpp"
#include "runtime/system/memory.hpp"
#include "runtime/system/team.hpp"

namespace famc {

namespace {

/// Candidates that are closer than this many standard errors cannot be told apart.
constexpr double clear_lead = 2;

double total(const std::vector<double>& values) { return std::accumulate(values.begin(), values.end(), 0.0); }
double lpd_of(const Outcome& outcome) {
  return total(outcome.prediction.log_densities) / total(outcome.prediction.counts);
}

Outcome run_candidate(Search& search, Candidate candidate, const Inputs& inputs,
                      std::optional<double> holdout, int repeat) {
  Problem problem = search.load(candidate, inputs);
  Model& model = problem.model;
  const HeldOut held = hold_out(model, problem.data, holdout, candidate.fit.seed);
  std::uint64_t key = 0;
  for (const auto& [input, hidden] : held) key = mix_keys(key, hash_of(hidden.values));
  candidate.fit.seed += repeat;
  return search.run_once(problem, candidate.fit, {}, key, [&](const Checkpoint& ended) {
    const Fit& fit = *ended.best;
    if (fit.status == Status::Diverged) return Outcome{status_name(fit.status), "diverged in " + fit.failure};
    const bool has_points = std::ranges::count(model.variables, Guide::Point, &Variable::guide) > 0;
    return Outcome{.status = status_name(fit.status),
                   .steps = static_cast<double>(fit.steps),
                   .elbo = fit.elbo,
                   .elbo_se = fit.elbo_se,
                   .elbo_caveat = !model.targets.empty() ? "penalties"
                                  : has_points           ? "point estimates"
                                                         : "",
                   .prediction = predict_held_out(model, problem.data, fit.posterior, held)};
  });
}

/// A standing with the fits behind it.
struct Entry : Standing {
  Entry(const Candidate& own, std::span<const Outcome> outcomes) : Standing{own} {
    for (const Outcome& outcome : outcomes)
      outcome.failure.empty() ? fits.push_back(outcome) : void(failed = &outcome);
    seeds = static_cast<int>(fits.size());
    const auto unfinished = std::ranges::find_if(
        fits, [](const Outcome& fit) { return fit.status != status_name(Status::Converged); });
    status = (fits.empty() ? *failed : unfinished == fits.end() ? fits[0] : *unfinished).status;
    const auto mean = [&](auto figure) {
      double sum = 0;
      for (const Outcome& outcome : fits) sum += std::invoke(figure, outcome);
      return sum / seeds;
    };
    const auto sd = [&](auto figure) {
      const auto square = [&](const Outcome& one) {
        return std::pow(std::invoke(figure, one) - mean(figure), 2);
      };
      return std::sqrt(mean(square) * seeds / (seeds - 1));
    };
    std::tie(lpd, lpd_seed_sd) = std::pair(mean(lpd_of), sd(lpd_of));
    std::tie(elbo, elbo_seed_sd) = std::pair(mean(&Outcome::elbo), sd(&Outcome::elbo));
    rmse = mean([](const Outcome& one) {
      return std::sqrt(one.prediction.squared_error / total(one.prediction.counts));
    });
    elbo_se = mean(&Outcome::elbo_se) / std::sqrt(seeds);
    steps = mean(&Outcome::steps);
    seconds = mean(&Outcome::seconds);
    for (std::size_t row = 0; seeds > 0 && row < fits[0].prediction.counts.size(); ++row)
      row_log_densities.push_back(
          mean([&](const Outcome& one) { return one.prediction.log_densities[row]; }));
  }

  /// Of the mean log density, from the seeds alone.
  double seed_variance() const { return seeds < 2 ? 0 : lpd_seed_sd * lpd_seed_sd / seeds; }

  std::vector<Outcome> fits;  ///< those that can be scored
  const Outcome* failed = nullptr;
  std::vector<double> row_log_densities;
};

/// Empty if the two can be ranked.
std::string obstacle_to_ranking(const Entry& one, const Entry& other) {
  const Scored& a = one.fits[0].prediction.scored;
  const Scored& b = other.fits[0].prediction.scored;
  if (a.entries != b.entries || !(std::abs(a.projection - b.projection) <= 1e-5 * std::sqrt(a.squares)))
    return "they observe different values, so not even their RMSEs compare";
  return a.measures == b.measures
             ? ""
             : "one gives a density where the other gives a probability; compare their RMSEs";
}

/// The error of a difference in means, with the entries of one row taken as one cluster.
void compare_with(const Entry& best, Entry& entry) {
  const std::vector<double>& counts = best.fits[0].prediction.counts;
  entry.diff = entry.lpd - best.lpd;
  double squares = 0;
  for (std::size_t row = 0; row < counts.size(); ++row)
    squares +=
        std::pow(entry.row_log_densities[row] - best.row_log_densities[row] - (counts[row] * entry.diff), 2);
  const auto rows = static_cast<double>(counts.size());
  entry.diff_se = std::sqrt(squares * rows / (rows - 1)) / total(counts);
  const double variance = std::pow(entry.diff_se, 2) + entry.seed_variance() + best.seed_variance();
  entry.is_tied = -entry.diff <= clear_lead * std::sqrt(variance);
}

std::string note_on(const Entry& entry, const Entry& first) {
  if (entry.fits.empty()) return entry.failed->first_line();
  std::string note;
  const auto add = [&](const std::string& text) { note += (note.empty() ? "" : "; ") + text; };
  if (entry.group != first.group)
    add(fmt::format("not ranked against {}: {}", first.candidate.program.name,
                    obstacle_to_ranking(entry, first)));
  if (entry.rank > 1 && entry.is_tied) add("cannot be told apart from the best");
  if (!entry.fits[0].elbo_caveat.empty())
    add("its ELBO has " + entry.fits[0].elbo_caveat + ", and compares with no other");
  if (entry.failed != nullptr) add("a seed is left out: " + entry.failed->first_line());
  return note;
}

Comparison rank(std::vector<Entry> entries) {
  std::vector<const Entry*> founders;
  for (Entry& entry : entries) {
    if (entry.fits.empty()) continue;
    const auto same = std::ranges::find_if(
        founders, [&](const Entry* founder) { return obstacle_to_ranking(*founder, entry).empty(); });
    entry.group = static_cast<int>(same - founders.begin()) + 1;
    if (same == founders.end()) founders.push_back(&entry);
  }
  std::ranges::stable_sort(entries, {}, [](const Entry& entry) {
    return std::tuple(entry.seeds == 0, entry.group, entry.seeds == 0 ? 0 : -entry.lpd);
  });
  const Entry* best = entries.data();
  for (Entry& entry : entries) {
    if (entry.group != best->group) best = &entry;
    if (entry.seeds > 0) entry.rank = static_cast<int>(&entry - best) + 1;
    if (entry.seeds > 0) compare_with(*best, entry);
    entry.note = note_on(entry, entries[0]);
  }
  return {{entries.begin(), entries.end()}};
}

/// Shows how the first candidate that binds has understood the data. If none does, the first fault is thrown.
void describe_data(Search& search, const std::vector<Candidate>& candidates, const Inputs& inputs) {
  std::exception_ptr first_fault;
  for (const Candidate& candidate : candidates) {
    try {
      const Problem problem = search.load(candidate, inputs);
      require_room(Work::Summarise, data_bytes(problem, false), "scoring " + candidate.program.name,
                   "compare on some of the samples, and fit the winner to all of them");
      notify(describe_inputs(problem.inputs) + "\n");
      return;
    } catch (const UserError&) {
      if (!first_fault) first_fault = std::current_exception();
    }
  }
  std::rethrow_exception(first_fault);
}

bool is_winners(const std::filesystem::path& file, const Comparison& comparison, Search& search,
                const Inputs& inputs) {
  const team::Alone alone;
  const std::vector<Standing>& standings = comparison.standings;
  if (standings[0].seeds == 0 || std::ranges::count(standings, 2, &Standing::group) > 0) return false;
  const Candidate& winner = comparison.winner();
  return obstacles_to_resuming(read_fit(file, Purpose::Results), search.load(winner, inputs), winner.fit)
      .empty();
}

/// An earlier run's refit goes with its tables, unless it is of the present winner and data.
void replace_stale_refit(const Comparison& comparison, Search& search, const Inputs& inputs) {
  if (search.folder == nullptr || search.folder->if_exists != IfExists::Resume) return;
  const std::filesystem::path best = search.folder->path / comparison_files[1];
  if (!std::filesystem::exists(best / fit_file)) return;
  try {
    if (is_winners(best / fit_file, comparison, search, inputs)) return;
  } catch (const UserError& error) {
    // That is no reason to lose either the fit or the comparison.
    notify(fmt::format("warning: {} may not be the winner's fit: {}", best.string(), error.what()));
    return;
  }
  search.folder->replace_too(comparison_files[1]);
  notify(fmt::format("Removing the fit in {}, as it is not of the present winner and data.", best.string()));
}

}  // namespace

const Candidate& Comparison::winner() const {
  if (std::ranges::count(standings, 2, &Standing::group) > 0 || standings.at(0).seeds == 0)
    throw UserError("nothing was refitted: the candidates cannot all be ranked, so there is no one winner");
  return standings[0].candidate;
}

Table Comparison::table() const {
  Table table{{"candidate", "heldout_lpd", "diff", "diff_se", "heldout_rmse", "elbo", "elbo_se", "status",
               "group", "rank", "tied", "seeds", "lpd_seed_sd", "elbo_seed_sd", "steps", "seconds", "note"}};
  for (const Standing& s : standings) {
    const auto whole = [&](double value) { return s.seeds == 0 ? NAN : value; };
    table.rows.push_back({s.candidate.program.name,
                          {s.lpd, 8},
                          s.diff,
                          s.diff_se,
                          s.rmse,
                          {s.elbo, 10},
                          {s.elbo_se, 3},
                          s.status,
                          whole(s.group),
                          whole(s.rank),
                          whole(s.is_tied ? 1 : 0),
                          1.0 * s.seeds,
                          {s.lpd_seed_sd, 3},
                          {s.elbo_seed_sd, 3},
                          s.steps,
                          {s.seconds, 3},
                          s.note});
  }
  return table;
}

Comparison compare(const std::vector<Candidate>& candidates, const Inputs& inputs,
                   const CompareOptions& options, const Context& context, const OutputFolder* folder) {
  const InContext in(folder == nullptr ? context : folder->with_scratch(context));
  if (candidates.empty() || options.seeds < 1) throw UserError("there is nothing to compare");
  Inputs held = inputs;
  held.may_stream = false;
  Search search(folder);
  describe_data(search, candidates, held);
  const auto seeds = static_cast<std::size_t>(options.seeds);
  const std::vector<Outcome> outcomes =
      search.run_all(candidates.size() * seeds, candidates[0].fit, [&](std::size_t job) {
        return run_candidate(search, candidates[job / seeds], held, options.holdout,
                             static_cast<int>(job % seeds));
      });
  if (!team::leads()) return {};
  if (std::ranges::all_of(outcomes, &Outcome::is_mistake)) outcomes[0].throw_failure();
  std::vector<Entry> entries;
  entries.reserve(candidates.size());
  for (const Candidate& candidate : candidates)
    entries.emplace_back(candidate, std::span(outcomes).subspan(entries.size() * seeds, seeds));
  Comparison comparison = rank(std::move(entries));
  replace_stale_refit(comparison, search, held);
  search.save_tables({{"comparison", comparison.table()}});
  search.remove_checkpoints();
  return comparison;
}

}  // namespace famc

// The commands that fit.

#include <fmt/format.h>

#include <atomic>

#include "runtime/cli/commands.hpp"
#include "runtime/cli/console.hpp"
#include "runtime/engine/device/cuda.hpp"
#include "runtime/system/platform.hpp"
#include "runtime/system/team.hpp"

namespace famc {

namespace {

std::atomic<bool> stop_requested = false;

/// Until the library first asks, it is reading and has nothing to save, so a signal ends the process at once.
bool is_stop_requested() {
  static std::once_flag caught;
  std::call_once(caught, catch_stop_signals, [](int) { stop_requested = true; });
  return stop_requested;
}

Context stopping_on_signals() { return context_with(&Context::is_cancelled, is_stop_requested); }

std::string describe_ending(const Fit& fit, const FitOptions& options, double seconds) {
  const std::string figures = fmt::format("{} steps ({:.2f} s). ELBO {:.7g} +/- {:.2g}.\n", fit.steps,
                                          seconds, fit.elbo, fit.elbo_se);
  std::string warning = "warning: not converged in " + figures;
  if (!fit.unsettled.empty())
    warning += fmt::format("'{}' is furthest from its optimum, and about {:.2g} nats are left to gain.\n",
                           fit.unsettled, fit.remaining_gain);
  switch (fit.status) {
    case Status::Converged: return "Converged in " + figures;
    case Status::MaxSteps:
      return options.steps ? "Took " + figures
                           : warning + "To go on, add --resume and a larger --max-steps.\n";
    case Status::Stalled: return warning + "More steps have stopped helping. A firmer prior on it may.\n";
    case Status::Diverged:
      return fmt::format(
          "error: the fit diverged at step {}: {}\n{}\n", fit.steps, fit.failure,
          fit.steps == 0
              ? "Nothing had moved yet: check that its values and parameters are within their range."
              : "The last finite state was kept.");
    case Status::Interrupted:
      return fmt::format("Interrupted at step {}. To go on, add --resume.\n", fit.steps);
  }
  return "";
}

int fit_and_tell(const Arguments& arguments, const Candidate& candidate, const std::filesystem::path& path) {
  try {
    if (candidate.fit.device == DeviceChoice::Cuda) open_gpu();
  } catch (const CudaError& error) {
    throw UserError(fmt::format("--device cuda: {}", error.what()));
  }
  const Stopwatch watch;
  OutputFolder folder(path, arguments.if_exists);
  folder.checkpoint_seconds = arguments.checkpoint_seconds;
  Problem problem = bind(candidate.program, arguments.data, folder.with_scratch(context()));
  notify(describe_inputs(problem.inputs));
  is_stop_requested();  // a start is worth saving too
  const Result result = fit(std::move(problem), candidate.fit, stopping_on_signals(), &folder);
  notify("\n" + describe_ending(result.fit, candidate.fit, watch.seconds()) + describe(result.factors) +
         "Saved in " + path.string());
  return has_ended(result.fit.status) || !team::leads() ? exit_success : exit_failure;
}

std::vector<Candidate> candidates_of(const Arguments& arguments) {
  std::vector<Program> programs;
  while (programs.size() < arguments.models.size())
    programs.push_back(program_of(arguments, programs.size()));
  return list_candidates(programs, arguments.data, arguments.fit, arguments.vary, arguments.random);
}

}  // namespace

int run_fit(const Arguments& arguments) {
  return fit_and_tell(arguments, {program_of(arguments), arguments.fit}, arguments.folder);
}

int run_compare(const Arguments& arguments) {
  const std::vector<Candidate> candidates = candidates_of(arguments);
  OutputFolder folder(arguments.folder, arguments.if_exists, comparison_files);
  folder.checkpoint_seconds = arguments.checkpoint_seconds;
  const Comparison comparison =
      compare(candidates, arguments.data, arguments.comparison, stopping_on_signals(), &folder);
  if (!team::leads()) return exit_success;
  Table table{{"rank", "candidate", "held-out lpd", "behind by", "RMSE", "ELBO", "seconds", "status"}};
  std::string notes = "\n";
  for (const Standing& s : comparison.standings) {
    const std::string& name = s.candidate.program.name;
    if (s.rank == 1 && s.group > 1) table.rows.push_back({""});
    table.rows.push_back({s.rank > 0 ? fmt::to_string(s.rank) : "",
                          name,
                          {s.lpd, 5},
                          s.rank > 1 ? fmt::format("{:.2g} +/- {:.2g}", std::abs(s.diff), s.diff_se) : "",
                          {s.rmse, 4},
                          {s.elbo, 7},
                          {s.seconds, 2},
                          s.status});
    if (!s.note.empty()) notes += fmt::format("{}: {}\n", name, s.note);
  }
  print_result(as_columns(table));
  notify(notes + "Saved in " + (folder.path / comparison_files[0]).string());
  if (comparison.standings[0].seeds == 0) return exit_failure;
  if (!arguments.refit) return exit_success;
  Candidate winner = comparison.winner();
  winner.fit.device = arguments.fit.device;
  notify(fmt::format("\nFitting {} to all the data.", winner.program.name));
  const team::Alone alone;
  return fit_and_tell(arguments, winner, folder.path / comparison_files[1]);
}

int run_network(const Arguments& arguments) {
  const std::vector<Candidate> candidates = candidates_of(arguments);
  OutputFolder folder(arguments.folder, arguments.if_exists, network_files(arguments.data));
  folder.checkpoint_seconds = arguments.checkpoint_seconds;
  const NetworkStudy study =
      network(candidates, arguments.data, arguments.network, stopping_on_signals(), &folder);
  print_result(as_columns(study.overview()));
  notify("Saved in " + arguments.folder);
  return exit_success;
}

}  // namespace famc

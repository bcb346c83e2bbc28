// `famc fit`. The order of its steps is what keeps work safe: all that can be refused is refused before
// the fit, and the posterior is saved before anything is computed from it.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <atomic>
#include <csignal>
#include <cstdlib>

#include "compiler/error.hpp"
#include "runtime/cli/commands.hpp"
#include "runtime/cli/console.hpp"
#include "runtime/cli/load.hpp"
#include "runtime/cli/summary.hpp"
#include "runtime/engine/device/cuda.hpp"
#include "runtime/results/analysis/factors.hpp"
#include "runtime/results/store/resume.hpp"
#include "runtime/system/atomic_file.hpp"
#include "runtime/system/memory.hpp"
#include "runtime/system/team.hpp"

namespace famc {

namespace fs = std::filesystem;

namespace {

/// Checkpoints of a large fit are spaced out, so that they take no more than this share of its time.
constexpr double checkpoint_share = 0.05;

std::atomic<bool> stop_requested = false;

void stop_on_signals() {
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    const auto before = std::signal(number, [](int) { stop_requested = true; });
    if (number == SIGHUP && before == SIG_IGN) std::signal(number, SIG_IGN);  // under nohup
  }
  // A closed log and a limit on file size become errors of one write, and no longer end the process.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
}

void require_gpu() {
  try {
    open_gpu();
  } catch (const CudaError& error) {
    throw UserError(fmt::format("--device cuda: {}", error.what()));
  }
}

struct Run {
  const Arguments& arguments;
  Problem problem;
  fs::path folder;
  Seconds seconds;
};

void save_summary(Run& run, const Fit& fit, const FactorSummary& factors) {
  if (factors.tables.empty()) {
    fs::remove(run.folder / variance_file);
  } else {
    replace_text(run.folder / variance_file, variance_tsv(factors));
  }
  replace_text(run.folder / summary_file,
               summary_json(run.problem, run.arguments.fit, fit, run.seconds, factors));
}

void save_fit(Run& run, const Fit& fit, const Posterior* arranged = nullptr) {
  const Stopwatch watch;
  write_fit(run.folder / fit_file, run.problem, run.arguments.fit, fit, arranged);
  run.seconds.write += watch.seconds();
}

/// Hours of work are worth a second try on another disk.
void save_or_rescue(Run& run, const Fit& fit) {
  try {
    save_fit(run, fit);
  } catch (const std::runtime_error& error) {
    print_error(error.what());
    std::string rescue = fs::temp_directory_path() / "famc-XXXXXX";
    if (mkdtemp(rescue.data()) == nullptr) throw std::runtime_error("the fit could not be saved");
    try {
      write_fit(fs::path(rescue) / fit_file, run.problem, run.arguments.fit, fit);
    } catch (const std::runtime_error&) {
      fs::remove(rescue);
      throw std::runtime_error("the fit could not be saved; any earlier checkpoint is whole");
    }
    throw std::runtime_error(
        fmt::format("the fit was saved in {} instead\n  move that folder somewhere safe, and finish it there "
                    "with --resume",
                    rescue));
  }
}

std::optional<Fit> fit_to_resume(const Run& run) {
  if (run.arguments.if_exists != IfExists::Resume) return std::nullopt;
  if (!fs::exists(run.folder / fit_file)) {
    print_notice(fmt::format("{} holds no fit to resume, so this one starts afresh.\n", run.folder.string()));
    return std::nullopt;
  }
  SavedFit saved = read_fit(run.folder / fit_file, Purpose::Resume);
  const std::vector<std::string> obstacles = obstacles_to_resuming(saved, run.problem, run.arguments.fit);
  if (!obstacles.empty()) {
    throw UserError(
        fmt::format("cannot resume the fit in {}:\n  {}\nto start afresh, give another --out, or --overwrite",
                    run.folder.string(), fmt::join(obstacles, "\n  ")));
  }
  print_notice(fmt::format("Resuming from step {}.\n", saved.fit.steps));
  return std::move(saved.fit);
}

Fit optimise(Run& run, std::optional<Fit> resume) {
  Stopwatch since_checkpoint;
  FitHooks hooks;
  hooks.progress = [](const TracePoint& point) {
    if (!progress_is_due()) return;
    print_progress(fmt::format("step {}  ELBO {:.7g}  rate {:.2g}", point.step, point.objective, point.rate));
  };
  hooks.notice = [](const std::string& line) { print_notice(line + "\n"); };
  hooks.should_stop = [] { return stop_requested.load(); };
  double interval = run.arguments.checkpoint_seconds.value_or(60);
  Stopwatch since_wanted;
  hooks.wants_checkpoint = [&] {
    since_wanted.restart();
    return team::leads() && since_checkpoint.seconds() >= interval;
  };
  hooks.checkpoint = [&](const Fit& state) {
    team::lead([&] {
      try {
        save_fit(run, state);
        save_summary(run, state, {});
      } catch (const std::runtime_error& error) {
        print_notice(fmt::format("warning: no checkpoint at step {}: {}\n", state.steps, error.what()));
      }
    });
    if (!run.arguments.checkpoint_seconds)
      interval = std::max(interval, since_wanted.seconds() / checkpoint_share);
    since_checkpoint.restart();
  };
  return fit(run.problem.model, run.problem.data, run.arguments.fit, hooks, std::move(resume));
}

FactorSummary analyse(Run& run, const Fit& fit) {
  const Stopwatch watch;
  Posterior arranged = fit.posterior;
  FactorSummary factors = arrange_factors(run.problem.model, run.problem.data, arranged);
  run.seconds.analyse = watch.seconds();
  if (arranged != fit.posterior) save_fit(run, fit, &arranged);
  save_summary(run, fit, factors);
  return factors;
}

std::string describe_ending(const Fit& fit, const FitOptions& options, double seconds) {
  const std::string figures = fmt::format("{} steps ({:.2f} s). ELBO {:.7g} +/- {:.2g}.\n", fit.steps,
                                          seconds, fit.elbo, fit.elbo_se);
  switch (fit.status) {
    case Status::Converged: return "Converged in " + figures;
    case Status::MaxSteps:
      if (options.steps) return "Took " + figures;
      return "warning: not converged in " + figures + "To go on, add --resume and a larger --max-steps.\n";
    case Status::Diverged:
      return fmt::format("error: the fit diverged at step {}: {}\nThe last finite state was kept.\n",
                         fit.steps, fit.failure);
    case Status::Interrupted:
      return fmt::format("Interrupted at step {}. To go on, add --resume.\n", fit.steps);
  }
  return "";
}

/// Saves and summarises a fit, and returns the exit status.
int conclude(Run& run, const Fit& result, bool is_saved, const Stopwatch& watch) {
  if (!is_saved) save_or_rescue(run, result);
  const bool succeeded = result.status == Status::Converged || result.status == Status::MaxSteps;
  save_summary(run, result, {});
  FactorSummary factors;
  try {
    if (succeeded) factors = analyse(run, result);
  } catch (const std::exception& error) {
    throw std::runtime_error(
        fmt::format("the fit is saved in {}, but its factors could not be summarised: {}",
                    run.folder.string(), error.what()));
  }
  print_notice("\n" + describe_ending(result, run.arguments.fit, watch.seconds()) + describe(factors));
  print_notice(fmt::format("Saved in {}\n", run.folder.string()));
  return succeeded ? exit_success : exit_failure;
}

}  // namespace

int run_fit(const Arguments& arguments) {
  if (arguments.fit.device == DeviceChoice::Cuda) require_gpu();
  const Stopwatch watch;
  std::optional<OutputFolder> output;
  team::lead([&] { output.emplace(arguments.folder, arguments.if_exists); });
  Run run{arguments, load(arguments), arguments.folder, {}};
  run.seconds.read = watch.seconds();
  print_notice(describe_inputs(run.problem.inputs));

  require_memory(run.problem, arguments.fit);
  std::optional<Fit> resume;
  team::lead([&] {
    resume = fit_to_resume(run);
    // A new file is written beside the last, and holds the posterior and the optimiser's moments of it.
    const std::int64_t data = data_bytes(run.problem.data) + streamed_bytes(run.problem);
    if (output) output->require_space(2 * (data + 3 * posterior_bytes(run.problem.model)));
  });
  if (team::any(resume.has_value()) && !resume) resume.emplace();

  stop_on_signals();
  const bool is_done = team::any(resume && resume->status == Status::Converged);
  const Fit result = is_done && resume ? std::move(*resume) : optimise(run, std::move(resume));
  int status = exit_success;
  team::lead([&] { status = conclude(run, result, is_done, watch); });
  return status;
}

}  // namespace famc

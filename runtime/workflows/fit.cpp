// The order of a fit's steps is what keeps work safe: all that can be refused is refused before the fit, and
// the posterior is saved before anything is computed from it.

#include <fmt/ranges.h>

#include "runtime/results/analysis/option_values.hpp"
#include "runtime/results/store/resume.hpp"
#include "runtime/system/platform.hpp"
#include "runtime/system/team.hpp"
#include "runtime/workflows/famc.hpp"

namespace famc {

namespace fs = std::filesystem;

namespace {

void save_fit(Result& result, const fs::path& folder) {
  const Stopwatch watch(&result.seconds.write);
  report_progress({"saving the fit"});
  write_fit(folder / fit_file, result);
  result.file = fs::absolute(folder / fit_file);
}

/// Hours of work are worth a second try on another disk.
void save_or_rescue(Result& result, const fs::path& folder) {
  try {
    save_fit(result, folder);
  } catch (const std::runtime_error& error) {
    const std::string fault = error.what() + std::string("\nthe fit ");
    const std::string rescue = make_temporary_folder().value_or("");
    if (rescue.empty()) throw std::runtime_error(fault + "could not be saved");
    try {
      save_fit(result, rescue);
    } catch (const std::runtime_error&) {
      fs::remove(rescue);
      throw std::runtime_error(fault + "could not be saved; any earlier checkpoint is whole");
    }
    throw std::runtime_error(fmt::format(
        "{}was saved in {} instead\n  move that folder somewhere safe, and resume it there", fault, rescue));
  }
}

std::optional<Fit> fit_to_resume(const Result& result, const OutputFolder& folder) {
  if (folder.if_exists != IfExists::Resume) return std::nullopt;
  if (!fs::exists(folder.path / fit_file)) {
    notify(folder.path.string() + " holds no fit to resume, so this one starts afresh.");
    return std::nullopt;
  }
  Result saved = read_fit(folder.path / fit_file, Purpose::Resume);
  const std::vector<std::string> obstacles = obstacles_to_resuming(saved, result.problem, result.options);
  if (!obstacles.empty()) {
    throw UserError(
        fmt::format("cannot resume the fit in {}:\n  {}", folder.path.string(), fmt::join(obstacles, "\n  ")),
        fmt::format("to start afresh, give another {}, or {}", option("out"), option("overwrite")));
  }
  notify(fmt::format("Resuming from step {}.", saved.fit.steps));
  return std::move(saved.fit);
}

Fit optimise(Result& result, const OutputFolder* folder, std::optional<Fit> resume) {
  CheckpointClock clock(folder);
  FitHooks hooks;
  hooks.wants_checkpoint = [&] { return team::leads() && clock.is_due(); };
  hooks.checkpoint = [&](Fit state) {
    adopt(result, std::move(state));
    team::lead([&] {
      try {
        save_fit(result, folder->path);
        folder->remove_earlier();
        write_summary(folder->path, result);
      } catch (const std::runtime_error& error) {
        notify(fmt::format("warning: no checkpoint at step {}: {}", result.fit.steps, error.what()));
      }
    });
    result.fit = {};
    clock.restart();
  };
  report_progress({"starting the fit"});
  Model model = fork(result.problem.model);
  return optimise(model, result.problem.data, result.options, hooks, std::move(resume));
}

/// True if that changed the posterior.
bool sort_factors(Result& result) {
  const Stopwatch watch(&result.seconds.analyse);
  Model model = fork(result.problem.model);
  Posterior unsorted = result.fit.posterior;
  result.factors = arrange_factors(model, result.problem.data, result.fit.posterior);
  if (unsorted == result.fit.posterior) return false;
  result.unsorted = std::move(unsorted);
  return true;
}

void conclude(Result& result, const OutputFolder* folder, bool is_saved) {
  if (folder != nullptr && !is_saved) save_or_rescue(result, folder->path);
  if (folder != nullptr && !is_saved) folder->remove_earlier();
  if (folder != nullptr) write_summary(folder->path, result);
  if (!has_ended(result.fit.status)) return;
  try {
    const bool has_changed = sort_factors(result);
    if (folder == nullptr) return;
    if (has_changed) save_fit(result, folder->path);
    write_summary(folder->path, result);
  } catch (const std::exception& error) {
    if (folder == nullptr) throw;
    throw std::runtime_error(
        fmt::format("the fit is saved in {}, but its factors could not be summarised: {}",
                    folder->path.string(), error.what()));
  }
}

void require_space(const Problem& problem, const OutputFolder& folder) {
  // A new file is written beside the last, and holds the posterior and the optimiser's moments of it.
  folder.require_space(2 * (data_bytes(problem, true) + (3 * guide_entries(problem.model) * sizeof(float))));
}

}  // namespace

Result fit(Problem problem, const FitOptions& options, const Context& context, const OutputFolder* folder) {
  const InContext in(folder == nullptr ? context : folder->with_scratch(context));
  Result result{std::move(problem), options};
  std::optional<Fit> resume;
  team::lead([&] {
    result.option_values = resolve_options(result.problem);
    if (folder == nullptr) return;
    resume = fit_to_resume(result, *folder);
    require_space(result.problem, *folder);
  });
  if (team::any(resume.has_value()) && !resume) resume.emplace();
  const bool is_done = team::any(resume && resume->status == Status::Converged);
  adopt(result, is_done && resume ? std::move(*resume) : optimise(result, folder, std::move(resume)));
  team::lead([&] { conclude(result, folder, is_done); });
  return result;
}

void save(const Result& result, const OutputFolder& folder, const Context& context) {
  const InContext in(context);
  Result whole = result;
  Query query(result);
  if (whole.factors.tables.empty())
    whole.factors = summarise_factors(query.model, query.data, query.posterior);
  write_fit(folder.path / fit_file, whole);
  folder.remove_earlier();
  write_summary(folder.path, whole);
}

Result load(const fs::path& path, const Context& context) {
  const InContext in(context);
  report_progress({"reading " + path.string()});
  Result result = read_fit(find_fit(path), Purpose::Results);
  if (result.fit.status != Status::Converged)
    notify(fmt::format("note: this fit has not converged: its status is {} after {} steps",
                       status_name(result.fit.status), result.fit.steps));
  return result;
}

}  // namespace famc

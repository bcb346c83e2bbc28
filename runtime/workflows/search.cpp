#include "runtime/workflows/search.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <set>
#include <thread>

#include "runtime/data/formats/stored_matrix.hpp"
#include "runtime/results/store/fingerprint.hpp"
#include "runtime/system/atomic_file.hpp"
#include "runtime/system/memory.hpp"
#include "runtime/system/platform.hpp"
#include "runtime/system/team.hpp"

namespace famc {

namespace fs = std::filesystem;

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Scored, entries, measures, projection, squares)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Prediction, scored, log_densities, counts, squared_error)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(NetworkScore, aupr, average_precision, chance, cells, edges, prior_aupr,
                                   tf_aupr)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ProbabilityBin, from, to, cells, promised, found)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Outcome, status, failure, is_mistake, steps, seconds, elbo, elbo_se,
                                   elbo_caveat, prediction, score, calibration, probabilities)

namespace {

constexpr const char* checkpoint_ending = ".checkpoint";
/// Marks a fit that has no outcome, since it is itself among the results.
constexpr const char* result_ending = ".result";

std::string encode(const Outcome& outcome) {
  return nlohmann::json(outcome).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

template <class Text>
Outcome decode(Text&& text) {
  // JSON has no NaN.
  return nlohmann::json::parse(std::forward<Text>(text), [](int, auto event, nlohmann::json& value) {
    if (event == nlohmann::json::parse_event_t::value && value.is_null()) value = NAN;
    return true;
  });
}

/// Nothing if the file is absent or damaged: that fit is then done again.
std::optional<Outcome> read_outcome(const fs::path& path) {
  try {
    return decode(std::ifstream(path));
  } catch (const nlohmann::json::exception&) {
    return std::nullopt;
  }
}

/// Each round of the deal starts one rank on, so that no rank gets all of a grid's costliest value.
int rank_of_job(std::size_t index) {
  const auto ranks = static_cast<std::size_t>(team::size());
  return static_cast<int>((index + (index / ranks)) % ranks);
}

void collect_on_leader(std::vector<Outcome>& outcomes) {
  for (std::size_t index = 0; index < outcomes.size(); ++index) {
    const int rank = rank_of_job(index);
    if (rank == 0) continue;
    if (team::leads()) {
      outcomes[index] = decode(team::from_bytes<char>(team::receive(rank)));
    } else if (rank == team::rank()) {
      const std::string text = encode(outcomes[index]);
      team::send(0, std::as_bytes(std::span(text)));
    }
  }
}

}  // namespace

void Outcome::throw_failure() const {
  if (is_mistake) throw UserError(failure);
  throw std::runtime_error(Phrase(failure).text());
}

Search::Search(const OutputFolder* folder) : folder(folder), rank_(team::rank()), notice_(context().notice) {}

Problem Search::load(const Candidate& candidate, const Inputs& inputs) {
  const std::scoped_lock lock(files_);
  return load_problem(candidate.program.sources, candidate.program.settings, inputs, &cache_);
}

std::vector<Outcome> Search::run_all(std::size_t count, const FitOptions& options,
                                     const std::function<Outcome(std::size_t)>& job) {
  std::vector<std::size_t> own;
  for (std::size_t index = 0; index < count; ++index) {
    if (rank_of_job(index) == rank_) own.push_back(index);
  }
  std::vector<Outcome> outcomes(count);
  run_own(own, options.device == DeviceChoice::Cuda ? 1 : own.size(), job, outcomes);
  // A rank that left at once would end the others before they had saved their fits.
  if (team::any(context().is_cancelled && context().is_cancelled())) throw Cancelled();
  collect_on_leader(outcomes);
  double reused = std::exchange(reused_, 0);
  team::sum({&reused, 1});
  if (reused > 0) notify(fmt::format("Took {} of {} fits from the earlier run.", reused, count));
  return outcomes;
}

void Search::run_own(const std::vector<std::size_t>& own, std::size_t most_workers,
                     const std::function<Outcome(std::size_t)>& job, std::vector<Outcome>& outcomes) {
  const char* whose = team::size() > 1 ? " on the first rank" : "";
  const Context& whole = context();
  std::size_t next = 0;
  std::set<std::size_t> running;
  const auto work = [&](int threads) {
    std::size_t turn = 0;
    // Of fits that run side by side, only the first is shown.
    const auto show = [&](const Progress& progress) {
      const std::scoped_lock lock(mutex_);
      if (rank_ == 0 && whole.progress && turn == *running.begin())
        whole.progress(
            {fmt::format("fit {} of {}{}: {}", turn + 1, own.size(), whose, progress.task), progress.share});
    };
    const InContext in({.threads = threads,
                        .memory = whole.memory,
                        .held_by_others = whole.held_by_others,
                        .scratch = whole.scratch,
                        .progress = show,
                        .is_cancelled = whole.is_cancelled});
    std::unique_lock lock(mutex_);
    for (; (turn = next++) < own.size(); running.erase(turn)) {
      running.insert(turn);
      lock.unlock();
      try {
        throw_if_cancelled();
        outcomes[own[turn]] = job(own[turn]);
      } catch (const UserError& error) {
        outcomes[own[turn]] = {.failure = error.marked(), .is_mistake = true};
      } catch (const std::exception& error) {
        outcomes[own[turn]] = {.failure = error.what()};
      }
      lock.lock();
    }
  };
  memory_ = room_for(Work::Hold);
  double file_bytes = 1;
  for (const auto& [key, array] : cache_) file_bytes += bytes_in_memory(array);
  // Each worker may hold a copy of the data even while it waits for memory.
  const double affordable =
      std::clamp(room_for(Work::Decompose) / 2 / file_bytes, 1.0, static_cast<double>(whole.threads));
  const int count = static_cast<int>(std::min(static_cast<std::size_t>(affordable), most_workers));
  std::vector<std::jthread> workers;
  workers.reserve(count);
  for (int worker = 0; worker < count; ++worker) workers.emplace_back(work, (whole.threads + worker) / count);
}

void Search::save_tables(const std::map<std::string, Table>& tables) const {
  if (folder == nullptr) return;
  folder->remove_earlier();
  fs::create_directories(folder->path);
  for (const auto& [name, table] : tables) replace_text(folder->path / (name + ".tsv"), as_tsv(table));
  replace_text(folder->path / tables_file, tables_json(tables));
}

void Search::remove_checkpoints() const {
  if (folder == nullptr) return;
  std::error_code ignored;
  for (const fs::path& file : fs::directory_iterator(folder->path / runs_folder, ignored)) {
    if (file.filename().string().find(checkpoint_ending) == std::string::npos) continue;
    // A job that failed, or that this run did not ask for, can still go on from its checkpoint.
    const bool is_needed = file.extension() == checkpoint_ending &&
                           file.stem().extension() != result_ending &&
                           !fs::exists(fs::path(file).replace_extension(".json"), ignored);
    if (!is_needed) fs::remove(file, ignored);
  }
}

fs::path Search::file_for(const Problem& problem, const FitOptions& options, std::uint64_t key) const {
  if (folder == nullptr) return {};
  return folder->path / runs_folder / fmt::format("{:016x}", fingerprint(problem, options, key));
}

bool Search::save(const fs::path& file, const std::function<void(const fs::path&)>& write) {
  if (folder == nullptr) return false;
  const std::scoped_lock lock(files_);
  try {
    folder->remove_earlier();
    // Candidates that come to the same model have the same file, and may be on different ranks.
    const fs::path own = fs::path(file).concat(fmt::format(".rank{}", rank_));
    fs::create_directories(file.parent_path());
    write(own);
    if (fs::exists(file)) flush_to_disk(own);
    fs::rename(own, file);
    return true;
  } catch (const std::runtime_error& error) {
    const std::scoped_lock telling(mutex_);
    if (notice_) notice_(fmt::format("warning: no checkpoint: {}", error.what()));
    return false;
  }
}

Checkpoint Search::fit_in(fs::path file, const Problem& problem, const FitOptions& options,
                          const Stopping& stopping) {
  file += checkpoint_ending;
  Checkpoint earlier;
  if (resumes()) {
    const std::scoped_lock lock(files_, mutex_);
    earlier = read_checkpoint(file, problem.model);
    if (earlier.running && notice_)
      notice_(fmt::format("Resuming a fit from step {}.", earlier.running->steps));
  }
  return fit_and_stop(problem, options, stopping, std::move(earlier), CheckpointClock(folder),
                      [&](const Checkpoint& state) {
                        save(file, [&](const fs::path& own) { write_checkpoint(own, problem.model, state); });
                      });
}

Checkpoint Search::fit(const Problem& problem, const FitOptions& options, const Stopping& stopping,
                       std::uint64_t key) {
  return fit_in(file_for(problem, options, key).concat(result_ending), problem, options, stopping);
}

Outcome Search::run_once(const Problem& problem, const FitOptions& options, const Stopping& stopping,
                         std::uint64_t key, const std::function<Outcome(const Checkpoint&)>& score) {
  const fs::path stem = file_for(problem, options, key);
  const fs::path file = fs::path(stem).concat(".json");
  if (auto saved = resumes() ? read_outcome(file) : std::nullopt) {
    const std::scoped_lock lock(mutex_);
    ++reused_;
    return std::move(*saved);
  }

  double needed = 0;
  try {
    // Scoring a fit may take as much memory again.
    needed = (2 * require_memory(fork(problem.model), problem.data, options)) + data_bytes(problem, false);
  } catch (const UserError&) {
    // There may be room once the others have ended. If not, the fit says so.
    needed = memory_;
  }
  needed = std::ceil(needed);
  std::unique_lock lock(mutex_);
  memory_freed_.wait(lock, [&] { return reserved_ == 0 || reserved_ + needed <= memory_; });
  reserved_ += needed;
  lock.unlock();
  const auto release = [&](const void*) {
    const std::scoped_lock again(mutex_);
    reserved_ -= needed;
    memory_freed_.notify_all();
  };
  const std::unique_ptr<const void, decltype(release)> reservation(this, release);

  throw_if_cancelled();
  const Checkpoint ended = fit_in(stem, problem, options, stopping);
  report_progress({"scoring"});
  const Stopwatch watch;
  Outcome outcome = score(ended);
  outcome.seconds = ended.seconds + watch.seconds();
  if (save(file, [&](const fs::path& own) { replace_text(own, encode(outcome)); }))
    fs::remove(fs::path(stem).concat(checkpoint_ending));
  return outcome;
}

}  // namespace famc

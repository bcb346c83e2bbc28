#include "runtime/workflows/search.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <fstream>
#include <set>
#include <thread>

#include "compiler/error.hpp"
#include "runtime/data/binding/names.hpp"
#include "runtime/data/formats/stored_matrix.hpp"
#include "runtime/data/streams/streams.hpp"
#include "runtime/results/store/layout.hpp"
#include "runtime/results/tables/table.hpp"
#include "runtime/system/atomic_file.hpp"
#include "runtime/system/keys.hpp"
#include "runtime/system/memory.hpp"
#include "runtime/system/team.hpp"
#include "runtime/system/version.hpp"

namespace famc {

namespace fs = std::filesystem;

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Scored, entries, measures, projection, squares)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Prediction, scored, log_densities, counts, squared_error)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(NetworkScore, aupr, average_precision, chance, cells, edges, prior_aupr)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Outcome, status, failure, is_mistake, steps, seconds, elbo, elbo_se,
                                   elbo_caveat, prediction, score, calibration)

namespace {

constexpr std::size_t most_candidates = 100000;
/// No option of a model can have this name.
constexpr std::string_view kl_weight = "kl-weight";

void set_value(Candidate& candidate, const std::string& name, const std::string& value) {
  candidate.program.name += fmt::format(" {}={}", name, value);
  if (name != kl_weight) {
    std::erase_if(candidate.program.settings, [&](const auto& setting) { return setting.first == name; });
    candidate.program.settings.emplace_back(name, value);
    return;
  }
  char* end = nullptr;
  const double weight = candidate.fit.kl_weight = std::strtod(value.c_str(), &end);
  if (*end != '\0' || !std::isfinite(weight) || weight < 0)
    throw UserError(fmt::format("{}: expected a number from 0, not '{}'", option("vary", name), value));
}

/// The names that can be set. A model that does not compile has none, and fails later with its message.
std::set<std::string> option_names(const Sources& sources, const Inputs& data) {
  std::set<std::string> names;
  try {
    const Model model = elaborate(sources, {.instances = resolve_names(outline(sources), data).instances});
    for (const auto& [name, value] : model.options) names.insert({name, name.substr(name.find('.') + 1)});
  } catch (const UserError&) {
    names.clear();
  }
  return names;
}

void keep_random_subset(std::vector<Candidate>& candidates, std::size_t count, std::uint64_t seed) {
  const auto key = [&](const Candidate& candidate) {
    return mix_keys(seed, hash_of(candidate.program.name));
  };
  std::set<std::uint64_t> keys;
  for (const Candidate& candidate : candidates) keys.insert(key(candidate));
  if (count >= keys.size()) return;
  const std::uint64_t first_dropped = *std::next(keys.begin(), static_cast<std::ptrdiff_t>(count));
  std::erase_if(candidates, [&](const Candidate& candidate) { return key(candidate) >= first_dropped; });
}

/// Row by row, so that it is the same however the rows are cut into runs.
std::uint64_t add_entries(const Array& rows, std::size_t width, std::uint64_t key) {
  for (std::size_t at = 0; at < rows.dense.size(); at += width)
    key = mix_keys(key, hash_of(std::span(rows.dense).subspan(at, width)));
  if (!rows.sparse) return key;
  const SparseRows& matrix = *rows.sparse;
  for (std::size_t row = 0; row + 1 < matrix.offsets.size(); ++row) {
    const std::int64_t count = matrix.offsets[row + 1] - matrix.offsets[row];
    key = mix_keys(key, hash_of(std::span(matrix.columns).subspan(matrix.offsets[row], count)));
    key = mix_keys(key, hash_of(std::span(matrix.values).subspan(matrix.offsets[row], count)));
  }
  return key;
}

std::uint64_t fingerprint(const Problem& problem, const FitOptions& options, std::uint64_t key) {
  const auto add = [&](const auto& values) { key = mix_keys(key, hash_of(values)); };
  add(std::string(version()));
  for (const auto& [path, text] : problem.sources.files) add(text);
  add(fmt::format("{} {}", problem.model.options, problem.choices.instances));
  for_each_option(options, [&](const char*, const auto& value) {
    if constexpr (requires { value.has_value(); }) {
      add(value ? fmt::to_string(*value) : std::string());
    } else {
      add(fmt::to_string(value));
    }
  });
  for (const auto& labels : problem.data.labels) std::ranges::for_each(labels, add);
  const Graph& graph = *problem.model.graph;
  for (std::size_t input = 0; input < problem.data.arrays.size(); ++input) {
    const Array& array = problem.data.arrays[input];
    const std::vector<Axis>& axes = problem.model.inputs[input].axes;
    const std::int64_t width = axes.empty() ? 1 : graph.size(axes.back());
    const auto add_run = [&](std::int64_t, const Array& run) { key = add_entries(run, width, key); };
    array.streamed ? for_each_run(array, graph.size(axes[0]), width, add_run) : add_run(0, array);
    add(array.codes);
    add(array.missing.holes);
    std::ranges::for_each(array.missing.present, add);
  }
  return key;
}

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

std::vector<Candidate> list_candidates(const std::vector<Program>& models, const Inputs& inputs,
                                       const FitOptions& options, const std::vector<Variation>& variations,
                                       std::optional<int> random) {
  for (const Variation& variation : variations) {
    if (std::ranges::count(variations, variation.name, &Variation::name) > 1)
      throw UserError(option("vary", variation.name) + " is given twice; list its values together");
  }
  std::vector<Candidate> bases;
  std::vector<std::set<std::string>> names;
  for (const Program& model : models) {
    bases.push_back({model, options});
    // Fits that run side by side would race for one GPU's memory.
    if (options.device == DeviceChoice::Auto) bases.back().fit.device = DeviceChoice::Cpu;
    names.push_back(option_names(model.sources, inputs));
  }
  std::vector<Candidate> candidates;
  std::set<std::string> listed;
  for (std::size_t model = 0; model < bases.size(); ++model) {
    // A name that no model has is kept, so that the models refuse it.
    const auto is_for_others = [&](const std::string& name) {
      return !names[model].contains(name) &&
             std::ranges::any_of(names, [&](const auto& others) { return others.contains(name); });
    };
    std::vector<Candidate> grid{bases[model]};
    std::erase_if(grid[0].program.settings,
                  [&](const auto& setting) { return is_for_others(setting.first); });
    for (const auto& [name, values] : variations) {
      if (is_for_others(name)) continue;
      if (grid.size() * values.size() > most_candidates)
        throw UserError(fmt::format("{} makes more than {} combinations", option("vary"), most_candidates));
      for (const Candidate& partial : std::exchange(grid, {})) {
        for (const std::string& value : values) set_value(grid.emplace_back(partial), name, value);
      }
    }
    for (Candidate& candidate : grid) {
      if (listed.insert(candidate.program.name).second) candidates.push_back(std::move(candidate));
    }
  }
  if (random) keep_random_subset(candidates, *random, options.seed);
  return candidates;
}

void Outcome::throw_failure() const {
  if (is_mistake) throw UserError(failure);
  throw std::runtime_error(Phrase(failure).text());
}

Search::Search(const OutputFolder* folder) : folder(folder), rank_(team::rank()) {}

Problem Search::load(const Candidate& candidate, const Inputs& inputs) {
  const std::scoped_lock lock(loading_);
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
  throw_if_cancelled();
  collect_on_leader(outcomes);
  double reused = std::exchange(reused_, 0);
  team::sum({&reused, 1});
  if (reused > 0) notify(fmt::format("Took {} of {} fits from the earlier run.", reused, count));
  return outcomes;
}

void Search::run_own(const std::vector<std::size_t>& own, std::size_t most_workers,
                     const std::function<Outcome(std::size_t)>& job, std::vector<Outcome>& outcomes) {
  const char* whose = team::size() > 1 ? " on the first rank" : "";
  const Context whole = context();
  std::atomic<std::size_t> next = 0;
  std::size_t finished = 0;
  const auto work = [&](int threads) {
    const InContext in({.threads = threads,
                        .memory = whole.memory,
                        .held_by_others = whole.held_by_others,
                        .scratch = whole.scratch,
                        .is_cancelled = whole.is_cancelled});
    for (std::size_t turn = next++; turn < own.size(); turn = next++) {
      try {
        throw_if_cancelled();
        outcomes[own[turn]] = job(own[turn]);
      } catch (const UserError& error) {
        outcomes[own[turn]] = {.failure = error.marked(), .is_mistake = true};
      } catch (const std::exception& error) {
        outcomes[own[turn]] = {.failure = error.what()};
      }
      const std::scoped_lock lock(mutex_);
      if (++finished < own.size() && rank_ == 0 && whole.progress)
        whole.progress({fmt::format("{} of {} fits{}", finished, own.size(), whose)});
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
  fs::create_directories(folder->path);
  for (const auto& [name, table] : tables) replace_text(folder->path / (name + ".tsv"), as_tsv(table));
  replace_text(folder->path / tables_file, tables_json(tables));
}

/// Candidates that come to the same model have the same file, and may finish together.
void Search::save(const fs::path& file, const Outcome& outcome) {
  const std::scoped_lock lock(mutex_);
  const fs::path own = fs::path(file).concat(fmt::format(".rank{}", rank_));
  fs::create_directories(file.parent_path());
  replace_text(own, encode(outcome));
  fs::rename(own, file);
}

Outcome Search::run_once(const Problem& problem, const FitOptions& options, std::uint64_t key,
                         const std::function<Outcome()>& work) {
  const fs::path file =
      folder == nullptr
          ? ""
          : folder->path / runs_folder / fmt::format("{:016x}.json", fingerprint(problem, options, key));
  if (auto saved =
          folder != nullptr && folder->if_exists == IfExists::Resume ? read_outcome(file) : std::nullopt) {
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

  const Stopwatch watch;
  Outcome outcome = work();
  outcome.seconds = watch.seconds();
  if (folder != nullptr) save(file, outcome);
  return outcome;
}

}  // namespace famc

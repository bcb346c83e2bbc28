#include "runtime/cli/search.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <omp.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <fstream>
#include <set>
#include <thread>

#include "compiler/error.hpp"
#include "runtime/cli/console.hpp"
#include "runtime/cli/load.hpp"
#include "runtime/cli/table.hpp"
#include "runtime/data/formats/stored_matrix.hpp"
#include "runtime/data/streams/streams.hpp"
#include "runtime/data/text/fields.hpp"
#include "runtime/results/store/layout.hpp"
#include "runtime/system/atomic_file.hpp"
#include "runtime/system/keys.hpp"
#include "runtime/system/memory.hpp"
#include "runtime/system/team.hpp"
#include "runtime/system/version.hpp"

namespace famc {

namespace fs = std::filesystem;

namespace {

constexpr std::size_t most_candidates = 100000;
constexpr const char* runs_folder = "runs";
/// No option of a model can have this name.
constexpr std::string_view kl_weight = "kl-weight";

struct Variation {
  std::string name;
  std::vector<std::string> values;
};

Variation parse_variation(const std::string& text) {
  const std::size_t equals = std::min(text.find('='), text.size());
  Variation variation{text.substr(0, equals), {""}};
  int depth = 0;
  for (const char c : text.substr(std::min(equals + 1, text.size()))) {
    depth += static_cast<int>(c == '(' || c == '[') - static_cast<int>(c == ')' || c == ']');
    if (c == ',' && depth == 0) {
      variation.values.emplace_back();
    } else {
      variation.values.back() += c;
    }
  }
  for (std::string& value : variation.values) value = std::string(trimmed(value));
  if (equals == 0 || depth != 0 || std::ranges::count(variation.values, "") > 0)
    throw UserError(fmt::format("--vary takes NAME=A,B with its brackets closed, not '{}'", text));
  return variation;
}

void set_value(Candidate& candidate, const std::string& name, const std::string& value) {
  candidate.name += fmt::format(" {}={}", name, value);
  if (name != kl_weight) {
    std::erase_if(candidate.settings, [&](const auto& setting) { return setting.first == name; });
    candidate.settings.emplace_back(name, value);
    return;
  }
  char* end = nullptr;
  const double weight = candidate.fit.kl_weight = std::strtod(value.c_str(), &end);
  if (*end != '\0' || !std::isfinite(weight) || weight < 0)
    throw UserError(fmt::format("--vary {}: expected a number from 0, not '{}'", name, value));
}

/// The names that `--set` takes. A model that does not compile has none, and fails later with its message.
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
  const auto key = [&](const Candidate& candidate) { return mix_keys(seed, hash_of(candidate.name)); };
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
  const nlohmann::json json = {{"status", outcome.status},
                               {"failure", outcome.failure},
                               {"is_mistake", outcome.is_mistake},
                               {"figures", outcome.figures},
                               {"texts", outcome.texts}};
  return json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

Outcome decode(const nlohmann::json& json) {
  Outcome outcome{.status = json.at("status"),
                  .failure = json.at("failure"),
                  .is_mistake = json.value("is_mistake", false),
                  .texts = json.at("texts")};
  for (const auto& [name, values] : json.at("figures").items()) {
    std::vector<double>& figures = outcome.figures[name];
    for (const auto& value : values) figures.push_back(value.is_null() ? NAN : value.get<double>());
  }
  return outcome;
}

/// Nothing if the file is absent or damaged: that fit is then done again.
std::optional<Outcome> read_outcome(const fs::path& path) {
  try {
    return decode(nlohmann::json::parse(std::ifstream(path)));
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
      outcomes[index] = decode(nlohmann::json::parse(team::from_bytes<char>(team::receive(rank))));
    } else if (rank == team::rank()) {
      const std::string text = encode(outcomes[index]);
      team::send(0, std::as_bytes(std::span(text)));
    }
  }
}

fs::path refuse_earlier_results(const Arguments& arguments, std::vector<std::string> results) {
  fs::path folder = arguments.folder;
  // Without saved runs there is nothing to resume, and these files are somebody else's.
  std::error_code error;
  const bool resumes = arguments.if_exists == IfExists::Resume && fs::exists(folder / runs_folder, error);
  if (resumes || arguments.if_exists == IfExists::Overwrite) return folder;
  results.emplace_back(runs_folder);
  for (const std::string& name : results) {
    if (!fs::exists(folder / name, error)) continue;
    throw UserError(fmt::format(
        "{} already exists\n  continue with --resume, replace it with --overwrite, or choose another --out",
        (folder / name).string()));
  }
  return folder;
}

}  // namespace

std::vector<Candidate> list_candidates(const Arguments& arguments) {
  std::vector<Variation> variations;
  for (const std::string& text : arguments.search.vary) {
    const Variation& variation = variations.emplace_back(parse_variation(text));
    if (std::ranges::count(variations, variation.name, &Variation::name) > 1)
      throw UserError(fmt::format("--vary {} is given twice; list its values together", variation.name));
  }
  std::vector<Candidate> bases;
  std::vector<std::set<std::string>> names;
  for (const std::string& model :
       arguments.model.empty() ? arguments.search.models : std::vector{arguments.model}) {
    bases.push_back({model, model, load_sources(model), arguments.settings, arguments.fit});
    // Fits that run side by side would race for one GPU's memory.
    if (arguments.fit.device == DeviceChoice::Auto) bases.back().fit.device = DeviceChoice::Cpu;
    names.push_back(option_names(bases.back().sources, arguments.data));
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
    std::erase_if(grid[0].settings, [&](const auto& setting) { return is_for_others(setting.first); });
    for (const auto& [name, values] : variations) {
      if (is_for_others(name)) continue;
      if (grid.size() * values.size() > most_candidates)
        throw UserError(fmt::format("--vary makes more than {} combinations", most_candidates));
      for (const Candidate& partial : std::exchange(grid, {})) {
        for (const std::string& value : values) set_value(grid.emplace_back(partial), name, value);
      }
    }
    for (Candidate& candidate : grid) {
      if (listed.insert(candidate.name).second) candidates.push_back(std::move(candidate));
    }
  }
  if (arguments.search.random) keep_random_subset(candidates, *arguments.search.random, arguments.fit.seed);
  return candidates;
}

std::string number_field(double value, int digits) {
  return std::isnan(value) ? "NA" : fmt::format("{:.{}g}", value, digits);
}

std::string as_tsv(const Rows& rows) {
  std::string text;
  for (const auto& row : rows) {
    for (const std::string& cell : row) text += (cell.empty() ? "" : field(cell)) + '\t';
    text.back() = '\n';
  }
  return text;
}

std::string as_columns(const Rows& rows) {
  std::vector<std::size_t> widths(rows.front().size());
  for (const auto& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const auto& row : rows) {
    for (std::size_t i = 0; i + 1 < row.size(); ++i) text += fmt::format("{:{}}", row[i], widths[i] + 2);
    text += row.back() + '\n';
  }
  return text;
}

std::uint64_t hash_bytes(std::span<const std::byte> bytes) {
  return std::hash<std::string_view>()({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

Search::Search(const Arguments& arguments, const std::vector<std::string>& results)
    : runs_(fs::path(arguments.folder) / runs_folder),
      resumes_(arguments.if_exists == IfExists::Resume),
      uses_gpu_(arguments.fit.device == DeviceChoice::Cuda),
      rank_(team::rank()) {
  team::lead([&] { folder_.emplace(refuse_earlier_results(arguments, results), IfExists::Overwrite); });
}

Problem Search::load(const Candidate& candidate, const Inputs& data) {
  const std::scoped_lock lock(loading_);
  return load_problem(candidate.sources, candidate.settings, data, &cache_);
}

std::vector<Outcome> Search::run_all(std::size_t count, const std::function<Outcome(std::size_t)>& job) {
  std::vector<std::size_t> own;
  for (std::size_t index = 0; index < count; ++index) {
    if (rank_of_job(index) == rank_) own.push_back(index);
  }
  std::vector<Outcome> outcomes(count);
  run_own(own, job, outcomes);
  collect_on_leader(outcomes);
  double reused = std::exchange(reused_, 0);
  team::sum({&reused, 1});
  if (reused > 0) print_notice(fmt::format("Took {} of {} fits from the earlier run.\n", reused, count));
  return outcomes;
}

void Search::run_own(const std::vector<std::size_t>& own, const std::function<Outcome(std::size_t)>& job,
                     std::vector<Outcome>& outcomes) {
  const char* whose = team::size() > 1 ? " on the first rank" : "";
  const team::Alone alone;
  const std::size_t count = own.size();
  std::atomic<std::size_t> next = 0;
  std::size_t finished = 0;
  const auto threads = static_cast<std::size_t>(omp_get_max_threads());
  const auto work = [&, own_context = context()](int own_threads) mutable {
    own_context.threads = own_threads;
    const InContext in(own_context);
    for (std::size_t turn = next++; turn < count; turn = next++) {
      const std::size_t index = own[turn];
      try {
        outcomes[index] = job(index);
      } catch (const UserError& error) {
        outcomes[index] = {.failure = error.what(), .is_mistake = true};
      } catch (const std::exception& error) {
        outcomes[index] = {.failure = error.what()};
      }
      const std::scoped_lock lock(mutex_);
      if (++finished < count && rank_ == 0 && progress_is_due())
        print_progress(fmt::format("{} of {} fits{}", finished, count, whose));
    }
  };
  memory_ = available_memory().bytes;
  std::int64_t file_bytes = 1;
  for (const auto& [key, array] : cache_) file_bytes += static_cast<std::int64_t>(bytes_in_memory(array));
  // Each worker holds a copy of the data even while it waits for memory.
  const auto affordable = static_cast<std::size_t>(std::max<std::int64_t>(1, memory_ / (8 * file_bytes)));
  const std::size_t worker_count = uses_gpu_ ? 1 : std::min({threads, count, affordable});
  std::vector<std::jthread> workers;
  workers.reserve(worker_count);
  for (std::size_t worker = 0; worker < worker_count; ++worker)
    workers.emplace_back(work, static_cast<int>((threads + worker) / worker_count));
}

/// Candidates that come to the same model have the same file, and may finish together.
void Search::save(const fs::path& file, const Outcome& outcome) {
  const std::scoped_lock lock(mutex_);
  const fs::path own = fs::path(file).concat(fmt::format(".rank{}", rank_));
  fs::create_directories(runs_);
  replace_text(own, encode(outcome));
  fs::rename(own, file);
}

Outcome Search::run_once(Problem& problem, const FitOptions& options, std::uint64_t context,
                         const std::function<Outcome()>& work) {
  const fs::path file = runs_ / fmt::format("{:016x}.json", fingerprint(problem, options, context));
  if (auto saved = resumes_ ? read_outcome(file) : std::nullopt) {
    const std::scoped_lock lock(mutex_);
    ++reused_;
    return std::move(*saved);
  }

  FitOptions on_cpu = options;
  on_cpu.device = DeviceChoice::Cpu;
  // Scoring a fit may take as much memory again.
  const std::int64_t needed =
      (2 * estimate_memory(problem.model, problem.data, on_cpu)) + data_bytes(problem.data);
  std::unique_lock lock(mutex_);
  memory_freed_.wait(lock, [&] { return reserved_ == 0 || reserved_ + needed <= memory_; });
  if (needed > memory_) require_memory(problem, options);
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
  outcome.figures["seconds"] = {watch.seconds()};
  save(file, outcome);
  return outcome;
}

}  // namespace famc

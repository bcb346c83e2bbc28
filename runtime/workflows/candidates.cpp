// The models and settings that a search tries.

#include <fmt/format.h>

#include <set>
#include <utility>

#include "runtime/data/binding/names.hpp"
#include "runtime/system/keys.hpp"
#include "runtime/workflows/search.hpp"

namespace famc {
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

}  // namespace famc

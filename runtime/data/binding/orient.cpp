#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <iterator>
#include <map>
#include <tuple>
#include <utility>

#include "compiler/error.hpp"
#include "runtime/data/allocate.hpp"
#include "runtime/data/binding/bound.hpp"
#include "runtime/data/labels/nouns.hpp"
#include "runtime/system/keys.hpp"
#include "runtime/system/wording.hpp"

namespace famc {
namespace {

/// For each input, 1 if it is read against its usual way.
using Turns = std::vector<std::uint8_t>;

/// Two inputs' claims on one axis.
struct Meeting {
  std::array<std::size_t, 2> inputs{};
  std::array<std::size_t, 2> slots{};                    ///< among all inputs' axes
  std::array<std::array<std::int64_t, 2>, 2> matches{};  ///< by whether each input is turned
  std::array<std::array<double, 2>, 2> shares{};  ///< of the longer side; zero unless both are observed
};

struct Orientation {
  Turns turns;
  std::int64_t strangers = 0;  ///< inputs' axes that share no label with any other input
  std::int64_t matches = 0;
  double share = 0;  ///< summed over the pairs of observed inputs
  int pairs = 0;     ///< of those that have any

  /// A reading that would be refused for want of overlap loses to one that would not.
  auto merit() const { return std::tuple(-strangers, matches); }
  bool beats(const Orientation& other) const {
    return merit() != other.merit() ? merit() > other.merit()
                                    : std::ranges::count(turns, 1) < std::ranges::count(other.turns, 1);
  }
};

bool is_free(const BoundInput& bound) {
  return bound.is_matrix() && !bound.source.empty() && bound.array.orientation.empty();
}

std::size_t dimension_of(const BoundInput& bound, std::size_t axis, bool turned) {
  return bound.is_matrix() && bound.array.reversed != turned ? 1 - axis : axis;
}

std::vector<std::size_t> sorted_hashes(const Dimension& dimension, const std::string& path) {
  // Numbers that stand in for labels match only those of the same side of the same file.
  const std::size_t scope = dimension.numbered ? hash_of(path + dimension.origin) : 0;
  std::vector<std::size_t> hashes;
  hashes.reserve(dimension.labels.size());
  for (const std::string& label : dimension.labels) hashes.push_back(scope ^ hash_of_spellings(label));
  std::ranges::sort(hashes);
  return hashes;
}

std::vector<Meeting> find_meetings(const std::vector<BoundInput>& inputs,
                                   const std::vector<Renaming>& renamings) {
  struct Slot {
    std::size_t input;
    std::size_t axis;
  };
  std::vector<Slot> slots;
  std::vector<std::vector<std::vector<std::size_t>>> hashes(inputs.size());
  for (std::size_t input = 0; input < inputs.size(); ++input) {
    if (inputs[input].source.empty()) continue;
    hashes[input].resize(inputs[input].axes.size());
    for (std::size_t axis = 0; axis < inputs[input].axes.size(); ++axis)
      slots.push_back({.input = input, .axis = axis});
  }
  const auto hashes_of = [&](const Slot& slot, bool turned) -> const std::vector<std::size_t>& {
    const BoundInput& bound = inputs[slot.input];
    const std::size_t side = dimension_of(bound, slot.axis, turned && is_free(bound));
    std::vector<std::size_t>& own = hashes[slot.input][side];
    if (!own.empty()) return own;
    if (renamings.empty()) return own = sorted_hashes(bound.array.dimensions[side], bound.array.path);
    Dimension renamed = bound.array.dimensions[side];
    for (const Renaming& renaming : renamings) renaming.apply(renamed);
    return own = sorted_hashes(renamed, bound.array.path);
  };
  std::vector<Meeting> meetings;
  std::vector<std::size_t> common;
  for (std::size_t i = 0; i < slots.size(); ++i) {
    for (std::size_t j = 0; j < i; ++j) {
      const BoundInput& a = inputs[slots[i].input];
      const BoundInput& b = inputs[slots[j].input];
      if (&a == &b || a.axes[slots[i].axis] != b.axes[slots[j].axis]) continue;
      Meeting meeting{.inputs = {slots[i].input, slots[j].input}, .slots = {i, j}};
      for (const bool turn_a : {false, true}) {
        for (const bool turn_b : {false, true}) {
          const auto& of_a = hashes_of(slots[i], turn_a);
          const auto& of_b = hashes_of(slots[j], turn_b);
          common.clear();
          std::ranges::set_intersection(of_a, of_b, std::back_inserter(common));
          meeting.matches[turn_a][turn_b] = std::ssize(common);
          if (!a.is_observed() || !b.is_observed() || common.empty()) continue;
          meeting.shares[turn_a][turn_b] =
              static_cast<double>(common.size()) / static_cast<double>(std::max(of_a.size(), of_b.size()));
        }
      }
      meetings.push_back(meeting);
    }
  }
  return meetings;
}

Orientation judge(const std::vector<Meeting>& meetings, const Turns& turns) {
  Orientation reading{.turns = turns};
  std::map<std::size_t, std::int64_t> matches_of_slot;
  for (const Meeting& meeting : meetings) {
    const std::uint8_t a = turns[meeting.inputs[0]];
    const std::uint8_t b = turns[meeting.inputs[1]];
    reading.matches += meeting.matches[a][b];
    reading.share += meeting.shares[a][b];
    reading.pairs += meeting.shares[a][b] > 0 ? 1 : 0;
    for (const std::size_t slot : meeting.slots) matches_of_slot[slot] += meeting.matches[a][b];
  }
  reading.strangers = std::ranges::count(matches_of_slot, 0, [](const auto& entry) { return entry.second; });
  return reading;
}

/// Inputs must be turned together, since two views that both have samples in columns match only then.
/// This tries every combination of a few; of many, it climbs from none turned and from all turned.
std::vector<Orientation> try_readings(const std::vector<BoundInput>& inputs,
                                      const std::vector<std::size_t>& free,
                                      const std::vector<Meeting>& meetings) {
  std::vector<Orientation> readings;
  Turns turns(inputs.size());
  if (free.size() <= 10) {
    for (std::size_t bits = 0; bits < std::size_t{1} << free.size(); ++bits) {
      for (std::size_t i = 0; i < free.size(); ++i) turns[free[free.size() - 1 - i]] = bits >> i & 1U;
      readings.push_back(judge(meetings, turns));
    }
    return readings;
  }
  for (const int start : {0, 1}) {
    for (const std::size_t input : free) turns[input] = start;
    Orientation best = readings.emplace_back(judge(meetings, turns));
    for (bool improved = true; improved;) {
      improved = false;
      for (const std::size_t input : free) {
        turns = best.turns;
        turns[input] ^= 1U;
        if (!readings.emplace_back(judge(meetings, turns)).beats(best)) continue;
        best = readings.back();
        improved = true;
      }
    }
  }
  return readings;
}

template <class Filter>
const Orientation* best_of(const std::vector<Orientation>& readings, Filter allowed) {
  const Orientation* best = nullptr;
  for (const Orientation& reading : readings) {
    if (allowed(reading) && (best == nullptr || reading.beats(*best))) best = &reading;
  }
  return best;
}

/// Takes as usual the way round that the table itself suggests, and says what does; nothing if nothing does.
std::string follow_clue(BoundInput& bound, const Graph& graph) {
  const Dimension& rows = bound.array.dimensions[0];
  const bool has_counters = !find_counters(rows.labels).empty();
  const auto suits = [&](std::size_t side) {
    return names_axis(has_counters ? "gene" : rows.title, short_name(graph, bound.input->axes[side]));
  };
  if (suits(0) == suits(1)) return "";
  bound.array.reversed = suits(1);
  return has_counters ? "the counters of unassigned reads among its rows"
                      : "the heading of its labels, " + in_quotes(rows.title);
}

/// Views may share their features' names too, so the larger count of matches may only be the longer side.
/// Returns nothing where the shares leave it open.
const Orientation* weigh_shares(const std::vector<Orientation>& readings, const Orientation* usual,
                                bool has_clue) {
  const Orientation* best = best_of(readings, [](const Orientation&) { return true; });
  if (usual->strangers > best->strangers) {
    // A stray match between views that otherwise have none decides nothing: those are refused, with a hint.
    return usual->share == 0 && best->share > 0 && best->share < chance_share ? usual : best;
  }
  const Orientation* fullest = &*std::ranges::max_element(readings, {}, [](const Orientation& reading) {
    return std::tuple(-reading.strangers, reading.share, reading.matches);
  });
  if (usual->share == 0) return best;
  const double ratio = usual->share / fullest->share;
  if (has_clue && ratio > chance_share) return usual;
  if (best->matches > usual->matches) return 2 * usual->share >= best->share ? usual : best;
  if (ratio >= 0.9 || 2 * fullest->share < fullest->pairs) return usual;
  return ratio <= 0.5 ? fullest : nullptr;
}

[[noreturn]] void refuse_either_way(const BoundInput& bound, const Graph& graph) {
  const std::vector<Dimension>& sides = bound.array.dimensions;
  throw UserError(
      fmt::format("{}: either side could be '{}', as both its {} ({}) and its {} ({}) match another view's\n"
                  "  add {} if the {} are, and {} if the {} are",
                  bound.title(), graph.axes[bound.axes[0]].name, sides[0].origin, some_of(sides[0].labels, 3),
                  sides[1].origin, some_of(sides[1].labels, 3), option("transpose", bound.name),
                  sides[1].origin, option("transpose", bound.name + "=no"), sides[0].origin));
}

void decide(std::vector<BoundInput>& inputs, const std::vector<std::size_t>& free, const Graph& graph,
            const std::vector<Renaming>& renamings) {
  std::vector<std::string> clues(inputs.size());
  std::vector<std::size_t> observed;
  for (const std::size_t input : free) {
    clues[input] = follow_clue(inputs[input], graph);
    if (inputs[input].is_observed()) observed.push_back(input);
  }
  const std::vector<Orientation> readings = try_readings(inputs, free, find_meetings(inputs, renamings));
  const auto leaves = [](const std::vector<std::size_t>& some) {
    return [&some](const Orientation& reading) {
      return std::ranges::none_of(some, [&](std::size_t input) { return reading.turns[input] != 0; });
    };
  };
  // One view's clue can settle the others that have none.
  std::vector<std::size_t> with_clue = observed;
  std::erase_if(with_clue, [&](std::size_t input) { return clues[input].empty(); });
  const Orientation* usual = best_of(readings, leaves(with_clue.empty() ? observed : with_clue));
  const Orientation* best = weigh_shares(readings, usual, !with_clue.empty());
  if (best == nullptr) refuse_either_way(inputs[observed.at(0)], graph);

  for (const std::size_t input : free) {
    BoundInput& bound = inputs[input];
    const Orientation* rival =
        best_of(readings, [&](const Orientation& other) { return other.turns[input] != best->turns[input]; });
    const bool is_turned = best->turns[input] != 0;
    bound.array.reversed = bound.array.reversed != is_turned;
    if (best->merit() > rival->merit()) {
      bound.array.orientation = fmt::format("the labels: {} match this way round, and {} the other",
                                            with_commas(best->matches), with_commas(rival->matches));
    } else if (!is_turned && !clues[input].empty()) {
      bound.array.orientation =
          fmt::format("{}; if that is wrong, add {}", clues[input],
                      option("transpose", bound.name + (bound.array.reversed ? "=no" : "")));
    } else if (best->share > rival->share && rival->share > 0) {
      bound.array.orientation =
          fmt::format("the labels: {:.0f}% match this way round, and {:.0f}% the other",
                      100 * best->share / best->pairs, 100 * rival->share / rival->pairs);
    } else if (is_turned) {
      bound.array.orientation = "the labels of an input whose orientation was settled otherwise";
    } else {
      bound.array.orientation = fmt::format(
          "nothing but the rule that rows come first{}; if that is wrong, add {}",
          rival->share > 0 ? ", as the columns' labels match too" : "", option("transpose", bound.name));
    }
  }
}

}  // namespace

void orient(std::vector<BoundInput>& inputs, const Graph& graph, const std::vector<Renaming>& renamings) {
  std::vector<std::size_t> free;
  for (std::size_t input = 0; input < inputs.size(); ++input) {
    if (is_free(inputs[input])) free.push_back(input);
  }
  if (!free.empty()) decide(inputs, free, graph, renamings);
  for (BoundInput& bound : inputs) {
    const MemoryWatch watch(bound.source, "it is held twice while it is transposed");
    if (bound.is_matrix() && bound.array.reversed) transpose(bound.array);
  }
}

}  // namespace famc

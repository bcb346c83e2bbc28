#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <iterator>
#include <map>
#include <tuple>

#include "compiler/error.hpp"
#include "runtime/data/binding/bound.hpp"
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

struct Reading {
  Turns turns;
  std::int64_t strangers = 0;  ///< inputs' axes that share no label with any other input
  std::int64_t matches = 0;
  double share = 0;

  /// A reading that would be refused for want of overlap loses to one that would not.
  auto merit() const { return std::tuple(-strangers, matches); }
  bool beats(const Reading& other) const {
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
  const std::string scope = dimension.numbered ? path + dimension.origin : "";
  std::vector<std::size_t> hashes;
  hashes.reserve(dimension.labels.size());
  for (const std::string& label : dimension.labels) hashes.push_back(hash_of(scope + label));
  std::ranges::sort(hashes);
  return hashes;
}

std::vector<Meeting> find_meetings(const std::vector<BoundInput>& inputs) {
  struct Slot {
    std::size_t input;
    std::size_t axis;
  };
  std::vector<Slot> slots;
  std::vector<std::vector<std::vector<std::size_t>>> hashes(inputs.size());
  for (std::size_t input = 0; input < inputs.size(); ++input) {
    if (inputs[input].source.empty()) continue;
    for (std::size_t axis = 0; axis < inputs[input].axes.size(); ++axis) {
      slots.push_back({.input = input, .axis = axis});
      hashes[input].push_back(sorted_hashes(inputs[input].array.dimensions[axis], inputs[input].array.path));
    }
  }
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
          const auto& of_a = hashes[slots[i].input][dimension_of(a, slots[i].axis, turn_a)];
          const auto& of_b = hashes[slots[j].input][dimension_of(b, slots[j].axis, turn_b)];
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

Reading judge(const std::vector<Meeting>& meetings, const Turns& turns) {
  Reading reading{.turns = turns};
  std::map<std::size_t, std::int64_t> matches_of_slot;
  for (const Meeting& meeting : meetings) {
    const std::uint8_t a = turns[meeting.inputs[0]];
    const std::uint8_t b = turns[meeting.inputs[1]];
    reading.matches += meeting.matches[a][b];
    reading.share += meeting.shares[a][b];
    for (const std::size_t slot : meeting.slots) matches_of_slot[slot] += meeting.matches[a][b];
  }
  reading.strangers = std::ranges::count(matches_of_slot, 0, [](const auto& entry) { return entry.second; });
  return reading;
}

/// Inputs must be turned together, since two views that both have samples in columns match only then.
/// This tries every combination of a few; of many, it climbs from none turned and from all turned.
std::vector<Reading> try_readings(const std::vector<BoundInput>& inputs,
                                  const std::vector<std::size_t>& free) {
  const std::vector<Meeting> meetings = find_meetings(inputs);
  std::vector<Reading> readings;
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
    Reading best = readings.emplace_back(judge(meetings, turns));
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
const Reading* best_of(const std::vector<Reading>& readings, Filter allowed) {
  const Reading* best = nullptr;
  for (const Reading& reading : readings) {
    if (allowed(reading) && (best == nullptr || reading.beats(*best))) best = &reading;
  }
  return best;
}

void decide(std::vector<BoundInput>& inputs, const std::vector<std::size_t>& free) {
  const std::vector<Reading> readings = try_readings(inputs, free);
  const Reading* best = best_of(readings, [](const Reading&) { return true; });

  // Views may share their features' names too, and have more of those than samples. Where their rows
  // agree even half as well as their columns, the count is no reason to overturn the usual reading.
  const Reading* usual = best_of(readings, [&](const Reading& reading) {
    return std::ranges::none_of(
        free, [&](std::size_t i) { return inputs[i].is_observed() && reading.turns[i] != 0; });
  });
  if (usual->strangers <= best->strangers && usual->share > 0 && 2 * usual->share >= best->share)
    best = usual;

  // Nor is a stray match between views that otherwise have none: those are refused, with a hint.
  if (usual->share == 0 && best->share > 0 && best->share < 0.05 && usual->strangers > best->strangers)
    best = usual;

  for (const std::size_t input : free) {
    BoundInput& bound = inputs[input];
    const Reading* rival =
        best_of(readings, [&](const Reading& other) { return other.turns[input] != best->turns[input]; });
    bound.array.reversed = bound.array.reversed != (best->turns[input] != 0);
    if (best->merit() > rival->merit()) {
      bound.array.orientation = fmt::format("the labels: {} match this way round, and {} the other",
                                            with_commas(best->matches), with_commas(rival->matches));
    } else if (best->turns[input] != 0) {
      bound.array.orientation = "the labels of an input whose rows were taken as its first axis";
    } else {
      bound.array.orientation = fmt::format(
          "nothing but the rule that rows come first{}; if that is wrong, add {}",
          rival->share > 0 ? ", as the columns' labels match too" : "", option("transpose", bound.name));
    }
  }
}

}  // namespace

void orient(std::vector<BoundInput>& inputs) {
  std::vector<std::size_t> free;
  for (std::size_t input = 0; input < inputs.size(); ++input) {
    if (is_free(inputs[input])) free.push_back(input);
  }
  if (!free.empty()) decide(inputs, free);
  for (BoundInput& bound : inputs) {
    if (bound.is_matrix() && bound.array.reversed) transpose(bound.array);
  }
}

}  // namespace famc

#include "runtime/data/labels/match.hpp"

#include <fmt/format.h>
#include <utf8proc.h>

#include <algorithm>
#include <cstdlib>
#include <iterator>
#include <memory>
#include <numeric>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "runtime/data/fields.hpp"
#include "runtime/system/keys.hpp"
#include "runtime/system/wording.hpp"

namespace famc {
namespace {

/// What is overlooked. Each includes those before it.
enum class Leeway : std::uint8_t { Spacing, Case, Programs, Symbols, Gaps };

bool is_ascii(unsigned char c) { return c < 128; }
bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }
bool is_symbol(char c) { return is_ascii(c) && !is_letter(c) && !is_digit(c); }

/// With one form of each accent, dash and space, and no invisible characters.
std::string normalised(std::string_view label, bool folds_case) {
  const int options = UTF8PROC_STABLE | UTF8PROC_COMPAT | UTF8PROC_COMPOSE | UTF8PROC_IGNORE | UTF8PROC_LUMP |
                      (folds_case ? UTF8PROC_CASEFOLD : 0);
  utf8proc_uint8_t* mapped = nullptr;
  const auto length = utf8proc_map(reinterpret_cast<const utf8proc_uint8_t*>(label.data()), std::ssize(label),
                                   &mapped, static_cast<utf8proc_option_t>(options));
  const std::unique_ptr<utf8proc_uint8_t, void (*)(void*)> owner(mapped, std::free);
  return length < 0 ? std::string(label) : std::string(mapped, mapped + length);
}

/// Undoes what R, pandas, spreadsheets, Ensembl and Cell Ranger do to a name, here in lower case.
void undo_programs(std::string& key) {
  if (key.ends_with(".0") && is_digits(std::string_view(key).substr(0, key.size() - 2)))
    key.resize(key.size() - 2);
  // A dash that ends a word is no separator: it is the minus of `CD4-`.
  for (std::size_t i = 1; i + 1 < key.size(); ++i) {
    const bool separates = key[i] == '-' || key[i] == '_' || key[i] == ' ';
    if (separates && !is_symbol(key[i - 1]) && !is_symbol(key[i + 1])) key[i] = '.';
  }
  if (key.size() > 1 && key[0] == 'x' && (is_digit(key[1]) || key[1] == '.' || key[1] == '_'))
    key.erase(0, 1);
  if (is_digits(key)) key.erase(0, std::min(key.find_first_not_of('0'), key.size() - 1));

  const std::size_t dot = key.rfind('.');
  if (dot == std::string::npos || dot < 8) return;
  const std::string_view stem = std::string_view(key).substr(0, dot);
  const std::string_view tail = stem.substr(dot - 8);
  const std::string_view ending = std::string_view(key).substr(dot + 1);
  const bool has_version = stem.starts_with("ens") && is_digits(tail) && is_digits(ending);
  const bool is_barcode = ending == "1" && tail.find_first_not_of("acgtn") == std::string_view::npos;
  if (has_version || is_barcode) key.resize(dot);
}

/// Without those of these separators that stand between a letter and a digit, as in `P 6` and `0.5 uM`.
std::string without_gaps(std::string_view name, std::string_view separators) {
  std::string closed;
  for (std::size_t i = 0; i < name.size(); ++i) {
    const bool is_gap = i > 0 && i + 1 < name.size() && separators.find(name[i]) != std::string_view::npos &&
                        !is_symbol(name[i - 1]) && !is_symbol(name[i + 1]) &&
                        is_digit(name[i - 1]) != is_digit(name[i + 1]);
    if (!is_gap) closed += name[i];
  }
  return closed;
}

std::string key_of(std::string_view label, Leeway leeway) {
  const bool folds_case = leeway >= Leeway::Case;
  std::string key = std::ranges::all_of(label, is_ascii) ? std::string(label) : normalised(label, folds_case);
  std::size_t length = 0;
  for (const char c : key) {
    if (static_cast<unsigned char>(c) > ' ') {
      key[length++] = folds_case && c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
    } else if (length > 0 && key[length - 1] != ' ') {
      key[length++] = ' ';
    }
  }
  key.resize(length > 0 && key[length - 1] == ' ' ? length - 1 : length);
  if (leeway >= Leeway::Programs) undo_programs(key);
  if (leeway >= Leeway::Symbols) std::ranges::replace_if(key, is_symbol, '.');
  return leeway >= Leeway::Gaps ? without_gaps(key, ".") : key;
}

/// R writes a dot for any other symbol. So `ER.` may be `ER+`, but `ER-` is not.
bool could_be_from_r(std::string_view label) {
  return std::ranges::none_of(label, [](char c) { return is_symbol(c) && c != '.' && c != '_'; });
}

/// A dash or a plus is no gap: `D-1` may be the day before `D0`, and `D1` the day after.
bool differ_in_gaps(std::string_view one, std::string_view other) {
  const auto key = [](std::string_view label) {
    return key_of(without_gaps(key_of(label, Leeway::Case), " _."), Leeway::Programs);
  };
  return key(one) == key(other);
}

class Matcher {
 public:
  Matcher(LabelList labels, LabelList known) : labels_(labels), known_(known), states_(known.size()) {}

  LabelMatch run() && {
    result_.places.assign(labels_.size(), -1);
    if (known_.empty()) return std::move(result_);
    match_equal();
    const std::int64_t most = count_candidates();
    for (const Leeway leeway :
         {Leeway::Spacing, Leeway::Case, Leeway::Programs, Leeway::Symbols, Leeway::Gaps}) {
      if (respelt_ == most || !match_within(leeway)) break;
    }
    return std::move(result_);
  }

 private:
  struct State {
    bool is_taken = false;  ///< or a later copy of a known label
    bool repeats = false;
  };

  /// The labels of both lists that have one key.
  struct Family {
    std::int32_t own = -1;
    std::int32_t known = -1;
    bool is_mixed = false;  ///< one of the lists has two of them
    bool has_free = false;  ///< a known one is not taken
  };

  bool is_done() const { return std::cmp_equal(result_.count, labels_.size()); }

  void pair(std::size_t label, std::int32_t place) {
    State& state = states_[place];
    if ((state.is_taken || state.repeats) && !result_.repeated) result_.repeated = label;
    state.is_taken = true;
    result_.places[label] = place;
    ++result_.count;
  }

  void match_equal() {
    std::unordered_map<std::string_view, std::int32_t> index(known_.size());
    for (std::int32_t place = 0; place < std::ssize(known_); ++place) {
      const auto [entry, is_new] = index.try_emplace(known_[place], place);
      if (!is_new) states_[entry->second].repeats = states_[place].is_taken = true;
    }
    for (std::size_t i = 0; i < labels_.size(); ++i) {
      if (const auto found = index.find(labels_[i]); found != index.end()) pair(i, found->second);
    }
  }

  /// The most labels that could be respellings. Most lists have none, and this spares them the rest.
  std::int64_t count_candidates() const {
    std::vector<std::size_t> hashes;
    for (std::size_t place = 0; place < known_.size() && !is_done(); ++place) {
      if (!states_[place].is_taken) hashes.push_back(hash_of_spellings(known_[place]));
    }
    std::ranges::sort(hashes);
    std::int64_t count = 0;
    for (std::size_t i = 0; i < labels_.size() && !hashes.empty(); ++i) {
      if (result_.places[i] < 0 && std::ranges::binary_search(hashes, hash_of_spellings(labels_[i]))) ++count;
    }
    return count;
  }

  /// Returns false, having done nothing, if the leeway confuses more labels within the lists than it brings
  /// together across them. Then the difference means something, as letter case does in a fly's genes.
  bool match_within(Leeway leeway) {
    std::unordered_map<std::string, Family> families(known_.size());
    std::int64_t mixed = 0;
    const auto join = [&](LabelList list, std::int32_t at, std::int32_t Family::* first) -> Family& {
      Family& family = families[key_of(list[at], leeway)];
      if (family.*first < 0) family.*first = at;
      if (list[family.*first] != list[at] && !std::exchange(family.is_mixed, true)) ++mixed;
      return family;
    };
    for (std::int32_t place = 0; place < std::ssize(known_); ++place) {
      Family& family = join(known_, place, &Family::known);
      family.has_free = family.has_free || !states_[place].is_taken;
    }
    std::vector<std::pair<std::int32_t, const Family*>> candidates;
    for (std::int32_t i = 0; i < std::ssize(labels_); ++i) {
      const Family& family = join(labels_, i, &Family::own);
      if (result_.places[i] >= 0 || !family.has_free) continue;
      const std::string& known = known_[family.known];
      if (leeway == Leeway::Gaps && !family.is_mixed
              ? differ_in_gaps(labels_[i], known)
              : leeway < Leeway::Symbols || could_be_from_r(labels_[i]) || could_be_from_r(known))
        candidates.emplace_back(i, &family);
    }
    if (mixed > respelt_ + std::ssize(candidates)) return false;

    result_.ambiguous.clear();
    for (const auto& [i, family] : candidates) {
      if (family->is_mixed) {
        result_.ambiguous.push_back(labels_[i]);
        continue;
      }
      pair(i, family->known);
      if (respelt_++ == 0)
        example_ = fmt::format("{} for {}", in_quotes(labels_[i]), in_quotes(known_[family->known]));
    }
    if (respelt_ > 0)
      result_.note =
          fmt::format("{} matched in another spelling, as {}", counted(respelt_, "label"), example_);
    return true;
  }

  LabelList labels_;
  LabelList known_;
  std::vector<State> states_;
  std::int64_t respelt_ = 0;
  std::string example_;
  LabelMatch result_;
};

using Families = std::vector<std::vector<std::int32_t>>;

std::string key_of_spacing(std::string_view name) { return key_of(name, Leeway::Spacing); }

/// What R does to names it does to a whole column. So within one, a final dot was typed, `X1` is not `1`, and
/// `1-5` is not `1.5`.
std::string key_in_column(std::string_view name) {
  if (name.size() > 2 && name.ends_with('.')) name.remove_suffix(1);
  const std::string typed = key_of(name, Leeway::Case);
  std::string key = typed;
  undo_programs(key);
  if (typed.starts_with('x')) key += "\nx";
  for (std::size_t i = 1; i + 1 < typed.size(); ++i) {
    if (typed[i] != '.' && is_symbol(typed[i]) && is_digit(typed[i - 1]) && is_digit(typed[i + 1]))
      key += "\n-";
  }
  return key;
}

std::string key_without_gaps(std::string_view name) { return without_gaps(key_in_column(name), "."); }

/// The sets of two or more of these names that have one key, each in the order of the names.
Families find_families(LabelList names, std::span<const std::int32_t> among,
                       std::string (&key)(std::string_view)) {
  std::vector<std::pair<std::size_t, std::int32_t>> hashes;
  hashes.reserve(among.size());
  for (const std::int32_t name : among) hashes.emplace_back(hash_of(key(names[name])), name);
  std::ranges::sort(hashes);
  Families families;
  for (std::size_t i = 1; i < hashes.size(); ++i) {
    const auto [before, own] = std::pair(hashes[i - 1].second, hashes[i].second);
    if (hashes[i - 1].first != hashes[i].first || key(names[before]) != key(names[own])) continue;
    if (families.empty() || families.back().back() != before) families.push_back({before});
    families.back().push_back(own);
  }
  return families;
}

/// As in `Aa`, `A/a` and `AaBb`.
bool is_genotype(const std::string& name) {
  std::string letters = lower_case(name);
  std::erase_if(letters, is_symbol);
  for (std::size_t i = 0; i < letters.size(); i += 2) {
    if (!is_letter(letters[i]) || letters[i] != letters[i + 1]) return false;
  }
  return !letters.empty();
}

bool spellings_matter(const Families& families, LabelList names, std::span<const LabelList> known) {
  // So many single letters are codes, drawn from both alphabets.
  if (std::ranges::count(names, 1, &std::string::size) > 10) return true;
  std::unordered_set<std::string_view> listed;
  for (const LabelList list : known) listed.insert(list.begin(), list.end());
  return std::ranges::any_of(families, [&](const std::vector<std::int32_t>& family) {
    return std::ranges::count_if(family, [&](std::int32_t name) { return listed.contains(names[name]); }) > 1;
  });
}

/// The sets of names in a column that are one thing.
Families find_respellings(LabelList names, std::span<const LabelList> known, bool is_strict) {
  std::vector<std::int32_t> all(names.size());
  std::iota(all.begin(), all.end(), 0);
  Families loose;
  for (const std::vector<std::int32_t>& family : find_families(names, all, key_without_gaps)) {
    const bool may_have_minus = std::ranges::any_of(
        family, [&](std::int32_t name) { return without_gaps(names[name], "-") != names[name]; });
    std::ranges::move(may_have_minus ? find_families(names, family, key_in_column) : Families{family},
                      std::back_inserter(loose));
  }
  if (loose.empty()) return {};
  is_strict = is_strict || spellings_matter(loose, names, known);
  const bool has_numerals = std::ranges::any_of(
      names, [](const std::string& name) { return lower_case(name) == "i" || lower_case(name) == "iii"; });
  Families families;
  for (const std::vector<std::int32_t>& family : loose) {
    const std::string& name = names[family[0]];
    const bool has_alleles = is_genotype(name) && !(has_numerals && key_of(name, Leeway::Case) == "ii");
    std::ranges::move(
        is_strict || has_alleles ? find_families(names, family, key_of_spacing) : Families{family},
        std::back_inserter(families));
  }
  std::ranges::sort(families);
  return families;
}

}  // namespace

LabelMatch match_labels(LabelList labels, LabelList known) { return Matcher(labels, known).run(); }

bool too_few_match(std::int64_t count, std::size_t length, std::size_t other_length) {
  // Even short lists share a `ctl` or a `C3` by chance, so a handful must be a larger part of them.
  constexpr std::int64_t handful = 5;
  const auto shorter = static_cast<std::int64_t>(std::min(length, other_length));
  return static_cast<double>(count) <= chance_share * static_cast<double>(shorter) ||
         (count < handful && count * handful < shorter);
}

std::size_t hash_of_spellings(std::string_view label) { return hash_of(key_of(label, Leeway::Gaps)); }

std::optional<MergedColumn> merged_spellings(LabelList names, std::span<const std::int32_t> codes,
                                             std::span<const LabelList> known, bool is_strict) {
  const Families families = find_respellings(names, known, is_strict);
  if (families.empty()) return std::nullopt;

  std::vector<std::int64_t> uses(names.size());
  for (const std::int32_t code : codes) {
    if (code >= 0) ++uses[code];
  }
  std::vector<std::int32_t> chosen(names.size());
  std::iota(chosen.begin(), chosen.end(), 0);
  for (const std::vector<std::int32_t>& family : families) {
    const std::int32_t commonest = std::ranges::max(
        family, {}, [&](std::int32_t name) { return std::pair(uses[name], -std::ssize(names[name])); });
    for (const std::int32_t name : family) chosen[name] = commonest;
  }

  MergedColumn merged;
  std::vector<std::int32_t> places(names.size(), -1);
  for (const std::int32_t name : chosen) {
    if (places[name] >= 0) continue;
    places[name] = static_cast<std::int32_t>(merged.names.size());
    merged.names.push_back(names[name]);
  }
  for (const std::int32_t code : codes) merged.codes.push_back(code < 0 ? -1 : places[chosen[code]]);
  const std::int32_t example = families[0][chosen[families[0][0]] == families[0][0] ? 1 : 0];
  merged.note = fmt::format("{} taken for other spellings in the same column, as {} for {}",
                            counted(std::ssize(names) - std::ssize(merged.names), "name"),
                            in_quotes(names[example]), in_quotes(names[chosen[example]]));
  return merged;
}

void merge_spellings(std::vector<std::string>& names, std::vector<std::int32_t>& codes,
                     std::vector<std::string>& notes, std::span<const LabelList> known) {
  std::optional<MergedColumn> merged = merged_spellings(names, codes, known);
  if (!merged) return;
  names = std::move(merged->names);
  codes = std::move(merged->codes);
  notes.push_back(std::move(merged->note));
}

std::optional<std::string> make_unique(std::vector<std::string>& labels) {
  std::unordered_set<std::string> taken(labels.begin(), labels.end());
  if (taken.size() == labels.size()) return std::nullopt;
  std::unordered_map<std::string, int> last_number;
  std::int64_t changed = 0;
  for (std::string& label : labels) {
    const auto [last, is_first] = last_number.try_emplace(label, 0);
    if (is_first) continue;
    do {
      label = fmt::format("{}-{}", last->first, ++last->second);
    } while (!taken.insert(label).second);
    ++changed;
  }
  return counted(changed, "repeated name") + " got the endings -1, -2, ...";
}

}  // namespace famc

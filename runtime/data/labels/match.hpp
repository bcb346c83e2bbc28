#pragma once

// When two labels name the same thing. People and programs respell them: in other letter case or Unicode
// forms, with stray spaces, as `P.0` for `P-0`, `X5B` for `5B` or `70` for `070`, with or without an Ensembl
// version or a barcode's `-1`.

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace famc {

using LabelList = std::span<const std::string>;

struct LabelMatch {
  std::vector<std::int32_t> places;  ///< of each label among the known ones, or -1
  std::int64_t count = 0;            ///< of those that have a place
  /// The first label with a place that either list has twice. Its place is that of the first known one.
  std::optional<std::size_t> repeated;
  std::vector<std::string> ambiguous;  ///< without a place, since the respelling is not one to one
  std::string note;                    ///< says what was respelt, if anything was. The user should be told
};

/// Pairs equal labels, and then those that are respellings of one another and of no other label.
LabelMatch match_labels(LabelList labels, LabelList known);

/// Up to this share, what two lists have in common is put down to chance.
inline constexpr double chance_share = 0.05;

/// Whether two lists of these lengths have too little in common to be names of one kind.
bool too_few_match(std::int64_t count, std::size_t length, std::size_t other_length);

/// The same for labels that `match_labels` could pair.
std::size_t hash_of_spellings(std::string_view label);

/// A column in which each thing has its commonest spelling.
struct MergedColumn {
  std::vector<std::string> names;
  std::vector<std::int32_t> codes;
  std::string note;
};

/// Merges the distinct `names` of a column that are respellings of one another; nothing if none are. Only
/// spaces and Unicode forms are overlooked if `is_strict`, or where more is seen to matter: in genotypes such
/// as `Aa` and `aa`, or where the `known` lists hold two of the spellings, as with a fly's `Dl` and `dl`.
std::optional<MergedColumn> merged_spellings(LabelList names, std::span<const std::int32_t> codes,
                                             std::span<const LabelList> known, bool is_strict = false);

/// Does so in place, and adds its note to `notes`.
void merge_spellings(std::vector<std::string>& names, std::vector<std::int32_t>& codes,
                     std::vector<std::string>& notes, std::span<const LabelList> known = {});

/// Numbers the later of equal labels, as scanpy does. Returns a note if it changed any.
std::optional<std::string> make_unique(std::vector<std::string>& labels);

}  // namespace famc

#pragma once

// One file, or a part of one, as a labelled array. The format is told from the contents.

#include <string>
#include <string_view>
#include <vector>

#include "runtime/data/labelled.hpp"
#include "runtime/data/labels/match.hpp"
#include "runtime/data/progress.hpp"

namespace famc {

struct Source {
  std::string path;
  std::string selector;
};

/// Splits PATH[:SELECTOR] where the path exists, since both halves may hold colons.
Source parse_source(const std::string& text);

/// The parts of a selector between its commas.
std::vector<std::string> selector_items(std::string_view selector);

/// The shape that the caller needs.
struct Wanted {
  std::vector<std::string> axes;  ///< their names, which a long table's selector uses
  bool labels = false;            ///< a label column over the one axis, not numbers
  float absent = not_available;   ///< the value of a combination that a long table does not list
  bool may_stay_unread = false;   ///< the entries of an AnnData's cells-by-features matrix can wait
  bool merges_labels = true;      ///< a label column's values are groups, so their respellings are merged
  bool observed = false;          ///< the entries are measurements
  bool counts = false;            ///< which their likelihood takes as counts
  bool may_have_levels = false;   ///< columns of text or of categories are read as `Dimension::levels`
  std::vector<LabelList> known;   ///< the labels of other inputs, which show what spellings are distinct
};

/// The result has one dimension for each wanted axis, and a label column one more for its values.
/// A bare number stands for itself where no axis is wanted.
LabelledArray read_array(const std::string& source, const Wanted& wanted);

/// The same of an array that is at hand.
LabelledArray as_wanted(LabelledArray array, const Wanted& wanted);

/// The column's row for each of the labels, which belong to `owner`. Equal lists match row by row, even if
/// they repeat. It is a UserError if other rows repeat, or if too few match.
LabelMatch match_rows(const LabelledArray& column, LabelList labels, const std::string& owner);

/// The views that one file holds.
struct Views {
  /// Each name with its source, in the file's order: an h5mu's modalities, or those of a long table.
  std::vector<std::pair<std::string, std::string>> sources;
  bool are_modalities = false;
  std::string groups;  ///< the source of a long table's groups of samples, if it has any
};

/// None if the file has no such parts, or if the selector picks one.
Views list_views(const Source& source);

/// Whether the selector picks single columns, as opposed to a matrix.
bool picks_columns(const Source& source);

}  // namespace famc

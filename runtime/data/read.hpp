#pragma once

// One file, or a part of one, as a labelled array. The format is told from the contents.

#include <string>
#include <string_view>
#include <vector>

#include "runtime/data/labelled.hpp"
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
};

/// The result has one dimension for each wanted axis, and a label column one more for its values.
/// A bare number stands for itself where no axis is wanted.
LabelledArray read_array(const std::string& source, const Wanted& wanted);

/// The same of an array that is at hand.
LabelledArray as_wanted(LabelledArray array, const Wanted& wanted);

/// The modalities of an h5mu file, in its own order; none for any other file.
std::vector<std::string> list_modalities(const Source& source);

/// Whether the selector picks single columns, as opposed to a matrix.
bool picks_columns(const Source& source);

}  // namespace famc

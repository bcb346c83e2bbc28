#pragma once

// How a table is laid out, judged from its first lines.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/data/text/lines.hpp"

namespace famc {

struct Layout {
  char separator = '\t';
  std::size_t width = 0;  ///< fields in a row, not counting empty ones that trail every row
  bool has_header = false;
  /// Of each column. Empty for the one that a short header leaves out, and 1, 2, 3, ... without a header.
  std::vector<std::string> names;
  std::int64_t first_row = 0;  ///< the line on which the data start
  std::string first_line;
  std::vector<std::vector<std::string>> sample;  ///< the first rows of data
  std::vector<std::string> notes;
};

/// `picked` are the columns that the selector asks for, which are a clue to whether there is a header.
Layout find_layout(const LineReader& lines, const std::vector<std::string>& picked);

/// Not blank, a row of bare separators or a comment.
bool holds_data(std::string_view line, const Layout& layout);

/// Whether most of the sample's entries in the column, missing ones aside, are not numbers.
bool is_text_column(const Layout& layout, std::size_t column);

/// The position of the one column with this lower-case name, in any case, or else the table's width.
std::size_t column_called(const Layout& layout, std::string_view name);

/// The position of the column with this name, or else with this number, counted from 1.
std::size_t find_column(const LineReader& lines, const Layout& layout, const std::string& name);

/// As in "tab-separated table".
std::string describe(const Layout& layout, std::string_view noun);

}  // namespace famc

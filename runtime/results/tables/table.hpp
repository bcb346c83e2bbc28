#pragma once
// The two shapes in which results are shown: labelled arrays, and tables with named columns.

#include <functional>

#include "runtime/data/problem.hpp"

namespace famc {

/// Row-major values over labelled axes.
struct Labelled {
  struct Side {
    std::string name;
    std::vector<std::string> labels;
  };
  std::string name;
  std::vector<Side> axes;
  std::vector<float> values;
  std::int64_t first = 0;  ///< where it starts on its first axis, if it is one run of a longer array
};

Labelled label(const Problem& problem, std::string name, const std::vector<Axis>& axes,
               std::vector<float> values, std::int64_t first = 0);

/// Text, or a number with the digits that it deserves.
struct Cell {
  Cell(std::string text) : text(std::move(text)), is_number(false) {}
  Cell(const char* text) : Cell(std::string(text)) {}
  Cell(double number, int digits = 6);

  std::string text;
  double number = 0;
  bool is_number = true;
};

struct Table {
  std::vector<std::string> columns;
  std::vector<std::vector<Cell>> rows;
};

/// Whether a spreadsheet that opened a table with this label would run it.
bool looks_like_formula(const std::string& label);
/// A label as a field of a TSV: quoted if need be and, unless `exact`, with an apostrophe before a formula.
std::string field(const std::string& label, bool exact = false);

using Sink = std::function<void(std::string_view)>;

/// As TSV: a bare number, a column, a matrix or, from three axes, a long table. The run at 0 has the header.
void print_table(const Labelled& array, const Sink& sink, bool exact_labels = false);
std::string as_tsv(const Table& table);
/// For a terminal.
std::string as_columns(const Table& table);

}  // namespace famc

#pragma once

#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "runtime/cli/console.hpp"

namespace famc {

struct TableAxis {
  std::string name;
  std::span<const std::string> labels;
};

/// Whether a spreadsheet that opened a table with this label would run it.
bool looks_like_formula(const std::string& label);

/// A label as a field of a TSV: quoted if need be and, unless `exact`, with an apostrophe before a formula.
std::string field(const std::string& label, bool exact = false);

using Sink = std::function<void(std::string_view)>;

/// Has `write` fill a new file, which takes the place of `path` once it is whole.
void save_table(const std::filesystem::path& path, const std::function<void(const Sink&)>& write);

/// Prints row-major `values` as TSV: a bare number, a column, a matrix or, from three axes, a long table.
/// They may be a run of the first axis's labels, from `first` on. The run at 0 comes with the header.
void print_table(const std::string& name, const std::vector<TableAxis>& axes,
                 const std::vector<float>& values, bool exact_labels, const Sink& sink = print_result,
                 std::size_t first = 0);

}  // namespace famc

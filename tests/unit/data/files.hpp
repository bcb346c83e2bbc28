#pragma once

// Files that a test writes itself, and what famc makes of them.

#include <doctest/doctest.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "compiler/error.hpp"
#include "runtime/data/read.hpp"
#include "runtime/data/sparse_rows.hpp"

namespace famc::testing {

/// A folder that is removed with all its files.
class Folder {
 public:
  Folder() {
    std::string pattern = std::filesystem::temp_directory_path() / "famc_data_XXXXXX";
    require(mkdtemp(pattern.data()) != nullptr, "a temporary folder can be made");
    path_ = pattern;
  }
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder() { std::filesystem::remove_all(path_); }

  /// Returns the file's path.
  std::string write(const std::string& name, const std::string& text) const {
    std::filesystem::remove(path_ / name);
    std::ofstream(path_ / name, std::ios::binary) << text;
    return path_ / name;
  }

 private:
  std::filesystem::path path_;
};

inline const Wanted a_matrix = {.axes = {"sample", "feature"}};

/// As in `s1 s2 | a b | 1 2 3 nan`.
inline std::string shown(const LabelledArray& array) {
  std::string text;
  for (const Dimension& dimension : array.dimensions)
    text += fmt::format("{} | ", fmt::join(dimension.labels, " "));
  if (!array.codes.empty()) return text + fmt::to_string(fmt::join(array.codes, " "));
  const auto values = array.sparse ? to_dense(*array.sparse, array.dimensions[1].labels.size()) : array.dense;
  return text + fmt::to_string(fmt::join(values, " "));
}

/// The message of the UserError that `action` throws.
template <class Action>
std::string refusal_of(Action action) {
  try {
    action();
  } catch (const UserError& error) {
    return error.what();
  }
  return "(accepted)";
}

inline void check_has(const std::string& text, const std::string& part) {
  CHECK_MESSAGE(text.find(part) != std::string::npos, text, "\nlacks: ", part);
}

}  // namespace famc::testing

#pragma once

// What every reader returns: an array with its labels, as the file has it.

#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "runtime/data/dataset.hpp"

namespace famc {

inline constexpr float not_available = std::numeric_limits<float>::quiet_NaN();

struct Dimension {
  std::string item;    ///< what one position is called, as in "row"
  std::string origin;  ///< where the file keeps them, as in "rows"
  std::vector<std::string> labels;
  std::vector<std::int64_t> lines;       ///< of each position, where it is a line of text
  bool numbered = false;                 ///< the file has no labels, so they are 1, 2, 3, ...
  bool is_picked = false;                ///< the user named each of them
  std::string title;                     ///< what the file calls the labels, as a table's corner cell does
  std::vector<std::string> row_numbers;  ///< that stand before the labels, as pandas and R write them
  /// Of columns: for each, the categories that its entries are positions among, or none if they are numbers.
  /// Empty if all are numbers.
  std::vector<std::vector<std::string>> levels;
};

struct StoredMatrix;

/// One of `dense`, `sparse`, `codes` and `unread` is filled. A missing entry is NaN, or the code -1.
struct LabelledArray {
  std::string path;
  std::string format;
  std::vector<Dimension> dimensions;  ///< in the order of storage
  Entries<float> dense;
  std::optional<SparseRows> sparse;
  /// Of a label column: for each position on the first dimension, its position on the second.
  std::vector<std::int32_t> codes;
  std::shared_ptr<const StoredMatrix> unread;
  bool reversed = false;          ///< the second dimension is the one to take as the first axis
  std::string orientation;        ///< why that is settled; empty if labels may yet overturn it
  bool lacks_only_zeros = false;  ///< it lists the ones, so a label that it lacks is not missing
  bool is_group = false;          ///< the other parts of its file hold other samples, not other features
  std::vector<std::string> notes;
};

Dimension labelled_dimension(const std::string& item, std::vector<std::string> labels);
Dimension numbered_dimension(const std::string& item, std::int64_t size);

/// Row-major entries, with NaN where one is missing, and the labels of each dimension. The first dimension is
/// taken as the input's first axis, unless the labels show otherwise.
LabelledArray dense_array(Entries<float> entries, std::vector<std::vector<std::string>> labels);
/// Its rows need not be sorted, and may hold zeros.
LabelledArray sparse_array(SparseRows matrix, std::vector<std::string> rows,
                           std::vector<std::string> columns);

/// Swaps the two dimensions of a matrix, in memory too.
void transpose(LabelledArray& matrix);

/// A column of text, as its distinct values in order of first appearance.
class TextColumn {
 public:
  void add(std::string_view text);
  void add_missing() { codes.push_back(-1); }
  /// Each row's text, empty where it is missing.
  std::vector<std::string> expanded() const;

  std::vector<std::string> names;
  std::vector<std::int32_t> codes;

 private:
  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;  // NOLINT(readability-identifier-naming): the standard name
  };
  std::unordered_map<std::string, std::int32_t, Hash, std::equal_to<>> index_;
};

/// A label column called `name` over `rows`.
LabelledArray label_column(Dimension rows, const std::string& name, TextColumn column);

}  // namespace famc

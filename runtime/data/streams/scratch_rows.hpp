#pragma once

// Rows kept in a scratch file. They may arrive in any order, and before it is known whether the whole is
// sparse.

#include <cstdint>
#include <span>
#include <vector>

#include "runtime/data/dataset.hpp"
#include "runtime/system/open_file.hpp"

namespace famc {

class ScratchRows : public RowSource {
 public:
  /// For the rows from `first` up to `beyond` of a matrix.
  ScratchRows(std::int64_t first, std::int64_t beyond, std::int64_t columns);

  /// Row i of `part` is the matrix's `rows[i]`.
  void add(const Array& part, std::span<const std::int32_t> rows);
  /// Makes `row` the same as one that was added.
  void repeat(std::int64_t added, std::int64_t row) { records_[row - first_] = records_[added - first_]; }
  void set_sparse(bool is_sparse) { is_sparse_ = is_sparse; }

  Array read(std::span<const std::int64_t> rows) const override;

 private:
  /// A sparse row is its columns and then its values, so that one read fetches both.
  struct Record {
    std::int64_t start = 0;
    std::int32_t non_zeros = 0;
    bool is_sparse = true;
  };

  OpenFile file_;
  std::int64_t first_;
  std::int64_t columns_;
  std::vector<Record> records_;
  bool is_sparse_ = false;
};

}  // namespace famc

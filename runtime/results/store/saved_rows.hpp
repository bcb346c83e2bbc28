#pragma once

// A matrix of a saved fit, read where it lies in the file.

#include <cstdint>
#include <memory>
#include <vector>

#include "runtime/data/dataset.hpp"
#include "runtime/system/open_file.hpp"

namespace famc {

struct SavedMatrix {
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::vector<std::int64_t> offsets;  ///< which have been checked; empty if it is dense
  std::int64_t columns_at = 0;        ///< in the file, in bytes
  std::int64_t values_at = 0;
};

/// Passes over the entries once. An index that is out of range is a UserError, then and at every later read.
Streamed stream_saved(std::shared_ptr<const OpenFile> file, SavedMatrix matrix);

}  // namespace famc

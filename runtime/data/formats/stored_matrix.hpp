#pragma once

// A matrix in an HDF5 file whose entries have not been read: they can be, whole or a run of rows at a time.

#include <cstdint>
#include <functional>
#include <vector>

#include "runtime/data/formats/hdf5.hpp"
#include "runtime/data/labelled.hpp"

namespace famc {

enum class Encoding : std::uint8_t { Dense, Csr, Csc };

struct StoredMatrix {
  Hdf5Node node;
  Encoding encoding = Encoding::Dense;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
};

/// What its entries take in memory, or would if they were read.
double bytes_in_memory(const LabelledArray& array);

/// Reads what is `unread`.
void read_whole(LabelledArray& matrix, ProgressMeter* progress);

struct Reading {
  std::vector<bool> wanted;          ///< for each row
  std::int64_t extra_row_bytes = 0;  ///< that the work on a row takes, beside its entries
  ProgressMeter* progress = nullptr;
};

/// Takes the `dense` or `sparse` entries of the rows from `first` up to `beyond`.
using RunSink = std::function<void(std::int64_t first, std::int64_t beyond, Array entries)>;

/// Reads, in order, runs that cover the wanted rows and that suit the memory available.
void read_in_runs(const StoredMatrix& matrix, const Reading& pass, const RunSink& sink);

}  // namespace famc

#pragma once

// Undoing compression.

#include <cstdint>
#include <optional>
#include <string>

#include "runtime/data/progress.hpp"

namespace famc {

/// h5py offers LZF compression, which HDF5 itself lacks.
void register_lzf_filter();

/// The name of a filter that the dataset needs and the library does not have.
std::optional<std::string> find_unknown_filter(std::int64_t dataset);

/// Reads a run of a gzip-compressed list of numbers on all threads, where the library would use one. Returns
/// false for any other dataset and for any irregular chunk, which the library then reads or reports.
bool inflate_in_parallel(std::int64_t dataset, std::int64_t memory_type, std::uint64_t first,
                         std::uint64_t beyond, void* destination, const ProgressSpan& progress);

}  // namespace famc

#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace famc {

/// h5py offers LZF compression, which HDF5 itself lacks.
void register_lzf_filter();

/// The name of a filter that the dataset needs and the library does not have.
std::optional<std::string> find_unknown_filter(std::int64_t dataset);

}  // namespace famc

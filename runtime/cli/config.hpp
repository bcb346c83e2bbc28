#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace famc {

/// One setting of a `--config` file, as it would be written on the command line.
struct ConfigEntry {
  std::string option;  ///< without dashes in front
  std::vector<std::string> values;
  std::string place;  ///< file:line
};

/// The entries in the file's order, with its paths made relative to the working folder.
std::vector<ConfigEntry> read_config(const std::filesystem::path& path);

}  // namespace famc

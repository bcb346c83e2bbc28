#include "runtime/results/export/export.hpp"

#include <fmt/format.h>

#include <map>
#include <set>

namespace famc {

bool make_unique(std::vector<std::string>& names) {
  if (!has_repeats(names)) return false;
  std::set taken(names.begin(), names.end());
  std::map<std::string, int> endings;
  for (std::string& name : names) {
    const auto [entry, is_first] = endings.emplace(name, 0);
    if (is_first) continue;
    do {
      name = fmt::format("{}-{}", entry->first, ++entry->second);
    } while (!taken.insert(name).second);
  }
  return true;
}

}  // namespace famc

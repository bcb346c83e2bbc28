#pragma once

#include <map>
#include <string>
#include <string_view>

namespace famc {

/// The text of the standard library and the built-in models, by path, as in "stdlib/distributions.fam".
const std::map<std::string, std::string_view>& builtin_files();

}  // namespace famc

#pragma once

// The kinds of values that a model can ask an input about. Whoever binds the data answers with a setting,
// so that a saved fit needs no second look at them. Without one the values are continuous.

#include <array>
#include <string>
#include <string_view>

namespace famc::kinds {

inline constexpr std::string_view continuous = "continuous";
inline constexpr std::string_view binary = "binary";
inline constexpr std::string_view counts = "counts";
inline constexpr std::string_view intensities = "intensities";
inline constexpr std::array all = {continuous, binary, counts, intensities};

inline std::string setting_for(const std::string& input) { return input + ".kind"; }

}  // namespace famc::kinds

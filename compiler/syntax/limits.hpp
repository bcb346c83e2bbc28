#pragma once

// Bounds far above real use, so that a runaway model is refused quickly. docs/language.md lists them.

#include <cstddef>

namespace famc::limits {

inline constexpr std::size_t source_bytes = 262'144;
inline constexpr std::size_t imported_files = 64;
inline constexpr std::size_t line_tokens = 2'000;
inline constexpr std::size_t bracket_depth = 64;
inline constexpr std::size_t call_depth = 64;
inline constexpr int evaluation_depth = 1'200;
inline constexpr int expression_depth = 2'500;
inline constexpr std::size_t expansion_steps = 500'000;
inline constexpr std::size_t declared_axes = 8;
inline constexpr double axis_size = 1e8;
inline constexpr double declared_entries = 1e11;
inline constexpr std::size_t reported_errors = 20;

}  // namespace famc::limits

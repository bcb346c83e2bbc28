#pragma once

#include <array>

#include "compiler/kernel/builder.hpp"

namespace famc::kernel {

/// Philox4x32-10 (Salmon et al. 2011), one counter in each lane. `seed` is an Index: both halves of the key.
std::array<Value, 4> philox(const std::array<Value, 4>& counter, Value seed);

/// Four independent standard Normal draws in each lane, by Box and Muller's method. They reach 6.6.
std::array<Value, 4> normal_draws(const std::array<Value, 4>& counter, Value seed);

}  // namespace famc::kernel

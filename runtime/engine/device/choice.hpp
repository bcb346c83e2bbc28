#pragma once

#include <cstdint>

namespace famc {

/// `Auto` takes a GPU if there is one, the job is large enough to gain from it, and it fits.
enum class DeviceChoice : std::uint8_t { Auto, Cpu, Cuda };

}  // namespace famc

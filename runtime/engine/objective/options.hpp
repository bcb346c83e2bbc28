#pragma once

#include <cstdint>
#include <optional>

namespace famc {

/// `Auto` takes a GPU if there is one, the job is large enough to gain from it, and it fits.
enum class DeviceChoice : std::uint8_t { Auto, Cpu, Cuda };

/// What is left unset, famc chooses.
struct FitOptions {
  std::uint64_t seed = 0;
  std::optional<std::int64_t> steps;  ///< one start, exactly this many steps
  std::int64_t max_steps = 20000;
  std::optional<int> starts;
  std::optional<double> rate;
  std::optional<double> beta1;
  std::optional<double> beta2;
  std::optional<double> clip;  ///< the largest norm of one variable's gradient
  double kl_weight = 1;
  std::optional<std::int64_t> batch;  ///< the most samples behind one move of the latents that they share
  DeviceChoice device = DeviceChoice::Auto;
};

/// For choosing a device, and how hard to compile.
inline constexpr std::int64_t typical_steps = 500;

}  // namespace famc

#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "compiler/model/generative.hpp"
#include "runtime/data/dataset.hpp"

namespace famc {

/// Row-major over its axes.
struct Simulated {
  std::string name;
  std::vector<Axis> axes;
  std::vector<float> values;
};

struct Simulation {
  std::vector<Simulated> observed;
  std::vector<Simulated> latents;
  std::vector<std::string> notes;  ///< on what was not drawn from a prior
};

/// Draws each variable given those before it, and then the observations. `data` holds the inputs that are not
/// observed; the others read as missing until they are drawn. `fixed` gives variables a value in place of a
/// draw. The model cannot be fitted afterwards.
Simulation simulate(Model& model, const Generative& generative, Dataset data,
                    const std::map<std::string, double>& fixed, std::uint64_t seed);

}  // namespace famc

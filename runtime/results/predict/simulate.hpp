#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "compiler/model/generative.hpp"
#include "runtime/results/tables/table.hpp"

namespace famc {

/// Draws each variable given those before it, and then the observations. The problem's data hold the inputs
/// that are not observed; the others read as missing until they are drawn. `fixed` gives variables a value in
/// place of a draw. Returns the observed data, and the latents.
std::pair<std::vector<Labelled>, std::vector<Labelled>> draw_from_prior(
    Problem problem, const Generative& generative, const std::map<std::string, double>& fixed,
    std::uint64_t seed);

}  // namespace famc

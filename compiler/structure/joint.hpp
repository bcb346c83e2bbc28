#pragma once

// Which latents get a joint guide. Overlapping factors leave each sample's scores correlated. Independent
// guides then understate their spread, and that biases the loadings too.

#include <map>
#include <string>

#include "compiler/model/model.hpp"

namespace famc {

enum class Guiding : std::uint8_t { Auto, Independent, Joint };

/// For `Choices::joint`. The axes have their sizes.
std::map<std::string, std::string> choose_joint_guides(const Model& model, Guiding guiding);

}  // namespace famc

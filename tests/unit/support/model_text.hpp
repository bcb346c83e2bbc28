#pragma once

#include <string>
#include <utility>

#include "compiler/model/elaborate.hpp"

namespace famc {

/// The model written in `text`, which may use the standard library.
inline Model model_from(std::string text, const Choices& choices = {}) {
  return elaborate(sources_from_text("model.fam", std::move(text)), choices);
}

}  // namespace famc

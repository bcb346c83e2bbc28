#pragma once

// A model with values put in by hand, to be read through the interpreter.

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <string>
#include <vector>

#include "compiler/graph/interpreter.hpp"
#include "tests/unit/support/model_text.hpp"

namespace famc::language {

inline constexpr double missing = std::numeric_limits<double>::quiet_NaN();

template <class Named>
const Named& named(const std::vector<Named>& list, const std::string& name) {
  const auto found = std::ranges::find(list, name, &Named::name);
  REQUIRE_MESSAGE(found != list.end(), name);
  return *found;
}

struct Evaluated {
  Model model;
  TensorValues values;

  /// Sizes every axis that the data would, with `sizes` in order of declaration.
  explicit Evaluated(Model elaborated, const std::vector<int>& sizes = {}) : model(std::move(elaborated)) {
    auto size = sizes.begin();
    for (AxisInfo& axis : model.graph->axes) {
      if (axis.size == 0 && axis.original == no_axis) axis.size = *size++;
    }
  }

  void set_data(const std::string& name, const std::vector<double>& entries) {
    const Input& input = named(model.inputs, name);
    for (const double entry : entries) {
      values[input.values->tensor].push_back(std::isnan(entry) ? 0 : entry);
      if (input.seen) values[input.seen->tensor].push_back(std::isnan(entry) ? 0 : 1);
    }
  }

  /// On the unconstrained scale.
  void set_latent(const std::string& name, const std::vector<double>& entries) {
    values[named(model.variables, name).base->tensor] = entries;
  }

  std::vector<double> operator[](const std::string& name) const {
    const Quantity& quantity = named(model.quantities, name);
    return interpret(quantity.value, quantity.axes, values);
  }
};

inline void check_close(const std::vector<double>& actual, const std::vector<double>& expected) {
  REQUIRE(actual.size() == expected.size());
  for (std::size_t i = 0; i < actual.size(); ++i)
    CHECK(actual[i] == doctest::Approx(expected[i]).epsilon(1e-9));
}

}  // namespace famc::language

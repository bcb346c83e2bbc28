#pragma once

// How a side of a factor product is given a value through one of its variables.

#include <cstdint>
#include <optional>

#include "compiler/structure/switches.hpp"
#include "runtime/engine/device/posterior.hpp"
#include "runtime/infer/decompose/matrix.hpp"

namespace famc {

/// The side is `coefficient` times the link of the variable, plus other terms.
struct Handle {
  int variable = -1;
  Link link = Link::Identity;
  Node coefficient;
  bool factor_first = false;  ///< in the variable's declared axes

  bool is_positive() const { return link != Link::Identity; }
};

/// A variable with no `init` that has an entry for each of the side's.
std::optional<Handle> find_handle(const Model& model, const Side& side, Axis factor);

/// Makes the link of the variable equal to `values`, which has a column for each factor.
void set_values(const Handle& handle, const Matrix& values, Posterior& posterior);

/// Moves the gates of a `SpikeSlab` from their prior, by the log Bayes factors in `evidence`.
void add_evidence(const Handle& handle, const Matrix& evidence, Posterior& posterior);

}  // namespace famc

#pragma once

#include <stdexcept>

namespace famc {

/// The model, the data or the options are wrong. The message is complete and is shown as it is.
struct UserError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// One of famc's own invariants does not hold.
struct InternalError : std::logic_error {
  using std::logic_error::logic_error;
};

inline void require(bool holds, const char* invariant) {
  if (!holds) throw InternalError(invariant);
}

}  // namespace famc

#pragma once

#include "compiler/graph/graph.hpp"

namespace famc {

/// Cancels inverse functions, distributes logs and powers over products, and collects like terms. This
/// exposes the closed forms that expectations need, and makes `Poisson(exp(e))` as stable as a log-rate form.
Node simplify(Node root);

}  // namespace famc

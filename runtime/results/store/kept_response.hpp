#pragma once
// A fit's linear response is computed when an sd is first wanted, and then kept with the result and beside
// its saved fit.

#include "runtime/engine/summaries/response.hpp"
#include "runtime/results/store/saved_fit.hpp"

namespace famc {

std::shared_ptr<const Response> response_of(const Result& result);

/// Stands for a fit's model, data, options and posterior, and for `key`.
std::uint64_t seal_of(const Result& result, std::uint64_t key);

}  // namespace famc

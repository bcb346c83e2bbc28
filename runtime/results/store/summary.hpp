#pragma once
// The small files beside a saved fit.

#include "runtime/results/store/saved_fit.hpp"

namespace famc {

std::string summary_json(const Result& result);
/// Writes that and, for a fit with factors, a long table with a line for each factor, view and group.
void write_summary(const std::filesystem::path& folder, const Result& result);

}  // namespace famc

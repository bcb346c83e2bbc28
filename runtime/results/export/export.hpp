#pragma once

// A fit in the files of other tools. docs/results.md gives the layouts.

#include <algorithm>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/data/annotations.hpp"
#include "runtime/data/labels/match.hpp"
#include "runtime/results/analysis/factor_matrices.hpp"
#include "runtime/results/store/frames.hpp"

namespace famc {

/// One set of factors of a fit, with what is known about its samples.
struct Exported {
  Query& saved;
  const FactorMatrices& factors;
  std::vector<Annotation> annotations;
  std::vector<Frame> frames;
};

inline bool has_repeats(std::span<const std::string> names) {
  std::vector<std::string_view> sorted(names.begin(), names.end());
  std::ranges::sort(sorted);
  return std::ranges::adjacent_find(sorted) != sorted.end();
}

/// Each returns what its user should know about the file, a sentence each.
using Notes = std::vector<std::string>;

Notes write_h5ad(const std::filesystem::path& path, const Exported& exported);
Notes write_h5mu(const std::filesystem::path& path, const Exported& exported);
Notes write_mofa(const std::filesystem::path& path, const Exported& exported);

}  // namespace famc

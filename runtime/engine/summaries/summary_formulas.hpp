#pragma once

#include <map>
#include <vector>

#include "runtime/engine/device/programs.hpp"
#include "runtime/engine/summaries/summarise.hpp"

namespace famc {

/// Posterior summaries as outputs of programs.
struct SummaryFormulas {
  /// `data` replaces the model's data leaves.
  SummaryFormulas(const Model& model, const std::map<Node, Node>& data, const std::vector<Request>& requests);

  /// Runs the program for some of `sampled` as often as the work allows, if that is done `repeats` times
  /// over.
  void average(Device& device, const Executable& program, const Outputs& outputs, double repeats = 1) const;
  /// One request's summary, from the entries of its result.
  std::vector<float> finish(std::size_t request, std::vector<float> entries) const;

  Guides guides;
  Outputs exact;
  Outputs sampled;            ///< running averages
  std::vector<Node> results;  ///< for each request, a target of one of those

 private:
  Node share_;
  std::vector<Statistic> statistics_;
};

}  // namespace famc

#pragma once

#include <functional>

#include "runtime/engine/blocks/block_runner.hpp"
#include "runtime/engine/summaries/summary_formulas.hpp"

namespace famc {

/// Summaries that take the samples a block at a time, in their order. A sum over the samples costs a pass,
/// and a sum that needs such a sum another. Each rank of a team takes its own samples.
class BlockSummaries {
 public:
  using Summaries = std::vector<std::vector<float>>;
  /// Gets the results along the samples, with all the `length` places of a block; the others are empty.
  using Sink = std::function<void(const Window& window, std::int64_t length, Summaries& summaries)>;

  /// Neither the model nor a request ties the samples. All four outlive this.
  BlockSummaries(Model& model, const Dataset& data, const Posterior& posterior,
                 const std::vector<Request>& requests);

  /// False if a sum over the samples has to be drawn, since every draw would need passes of its own.
  bool is_possible() const;
  /// Returns the results that are not along the samples.
  Summaries run(const Sink& sink);

 private:
  Outputs outputs() const;
  void respond(const Executable& program, const Outputs& outputs, const Window& window,
               const std::function<float*(Node)>& memory_of);
  void sweep(const BlockRunner::Buffers& buffers,
             const std::function<void(const Window&, const std::vector<Block>&)>& work);
  Summaries results(bool along_samples, const std::function<std::vector<float>(Node)>& entries_of) const;

  const Posterior& posterior_;
  std::size_t requests_;
  Excerpts excerpts_;
  BlockModel block_;
  SummaryFormulas formulas_;
  BlockRunner runner_{block_};
};

/// The bytes of all the requests' results.
double result_bytes(const Model& model, const std::vector<Request>& requests);

}  // namespace famc

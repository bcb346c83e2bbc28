#pragma once

// Whether a fit takes its samples in blocks, and how.

#include <optional>
#include <string>

#include "runtime/engine/blocks/partition.hpp"
#include "runtime/engine/objective/plan.hpp"

namespace famc {

struct Blocking {
  Partition partition;
  /// A pilot fit to so many of the groups finds the shared latents cheaply. With all of them there is none.
  std::int64_t pilot_groups = 1;
  bool has_minibatches = false;  ///< the shared latents move after each group, and not once a step
  std::string reason;            ///< in words; empty if it was asked for
};

/// Nothing if the fit is best made in one piece, for which `whole` has then been lowered. A UserError if
/// blocks are needed and the model's samples are tied. A fit that is resumed has the groups that it `kept`.
std::optional<Blocking> choose_blocking(Model& model, const Dataset& data, const FitOptions& options,
                                        Plan& whole, const std::optional<Blocking>& kept = {});

/// For the user.
std::string describe(const Blocking& blocking, const Model& model, std::int64_t bytes_on_disk);

/// The bytes of a plan's guides and optimiser state, as a checkpoint holds them.
double checkpoint_bytes(const Plan& whole);
/// The bytes that a fit would still allocate. If they are not to be had, a UserError says what would fit.
double require_memory(const Dataset& data, const Plan& whole, bool in_blocks);

}  // namespace famc

#pragma once

// Whether a fit takes its samples in blocks, and how.

#include <optional>
#include <string>

#include "runtime/engine/blocks/partition.hpp"
#include "runtime/engine/objective/plan.hpp"
#include "runtime/infer/position.hpp"

namespace famc {

struct Blocking {
  Partition partition;
  /// A pilot fit to so many of the groups finds the shared latents cheaply. With all of them there is none.
  std::int64_t pilot_groups = 1;
  std::int64_t start_rows = 0;   ///< the most that the start may decompose
  bool has_minibatches = false;  ///< the shared latents move after each group, and not once a step
  std::string reason;            ///< in words; empty if it was asked for
};

/// Nothing if the fit is best made in one piece, for which `whole` has then been lowered. A UserError if
/// blocks are needed and the model's samples are tied. A fit that is resumed `at` a position keeps its
/// groups.
std::optional<Blocking> choose_blocking(Model& model, const Dataset& data, const FitOptions& options,
                                        TrainingPlan& whole, const Position& at = {});

/// For the user.
std::string describe(const Blocking& blocking, const Model& model, std::int64_t bytes_on_disk);

/// The bytes of a plan's guides and optimiser state, as a checkpoint holds them.
std::int64_t checkpoint_bytes(const TrainingPlan& whole);

}  // namespace famc

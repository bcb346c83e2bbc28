#pragma once
// One compiled objective: at any size, in blocks and on ranks, on either device.

#include "runtime/engine/blocks/block_device.hpp"
#include "runtime/engine/objective/blocking.hpp"

namespace famc {

struct Measurement {
  double value = 0;
  double likelihood = 0;    ///< the part of it that is not the priors'
  double rounding = 0;      ///< about how far float32 may have moved the value
  double cancellation = 0;  ///< the part of that which is due to squares that are multiplied out
  /// The last term that is not finite, if any. A NaN soon spreads to the priors, which come first.
  std::string failure;
};

/// The ranks of a team make the same calls. Only the leader's uploads count, and only its downloads are
/// whole.
class Objective {
 public:
  /// Takes the samples in blocks if that is asked for or needed, in the groups of `kept` if there is one.
  /// A UserError if memory is too small either way.
  Objective(Model& model, const Dataset& data, const Recipe& recipe,
            const std::optional<Blocking>& kept = {});

  const Plan& plan() const { return *plan_; }
  Device& device() { return *device_; }
  /// Null unless the samples are in blocks.
  BlockDevice* blocks() { return blocks_; }
  const Excerpts& excerpts() const { return excerpts_.value(); }
  /// Runs one of the plan's lists. With the seed, `draw` decides its draws.
  void run(std::size_t list, std::int64_t draw = 0);

  /// What training climbs, always at one pair of draws, so that two values differ only by progress.
  Measurement measure();
  /// The same, averaged over many draws.
  double mean(int most_draws = 400) { return average(plan_->progress, options_.kl_weight, most_draws).first; }
  /// The plain ELBO and its standard error.
  std::pair<double, double> elbo();

  Posterior posterior();
  void move_to(const Posterior& posterior);
  /// Notes the guides as they stand, and returns to them.
  void remember();
  void go_back();
  /// For the leader to hold every sample's guides, and their state or `more` bytes.
  void make_room(double more = 0);

  const Model& whole;  ///< with all its samples, where the plan may have one block
  std::optional<Blocking> blocking;

 private:
  std::pair<double, double> average(const Meter& meter, double kl_weight, double most);
  Measurement read(const Meter& meter, std::int64_t draw, double kl_weight);

  FitOptions options_;
  double checkpoint_bytes_ = 0;
  std::optional<Excerpts> excerpts_;
  std::unique_ptr<BlockModel> block_;
  std::unique_ptr<Plan> plan_;
  std::unique_ptr<Device> device_;
  BlockDevice* blocks_ = nullptr;
  std::vector<Executable> programs_;
  double rounding_ = 0;  ///< of the last measurement
};

}  // namespace famc

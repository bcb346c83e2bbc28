#pragma once
// One compiled objective: at any size, in blocks and on ranks, on either device.

#include "runtime/engine/blocks/block_device.hpp"
#include "runtime/engine/objective/blocking.hpp"

namespace famc {

struct Measurement {
  double value = 0;
  /// The sum of the sizes of the parts that expanded squares leave to cancel.
  double cancelled = 0;
  double rounding = 0;  ///< about how far float32 may have moved the value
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

  /// What training climbs, by default always at the same draws, so that two values differ only by progress.
  Measurement measure(std::int64_t draw = -1) { return read(plan_->progress, draw, options_.kl_weight); }
  /// The same, averaged over many draws.
  double mean(int most_draws = 400) { return average(plan_->progress, options_.kl_weight, most_draws).first; }
  /// The plain ELBO and its standard error.
  std::pair<double, double> elbo();

  Posterior posterior();
  void move_to(const Posterior& posterior) { upload_posterior(*device_, plan_->guides, posterior); }
  /// For the leader to hold every sample's guides, and their state or `more` bytes.
  void make_room(double more = 0);

  std::optional<Blocking> blocking;

 private:
  std::pair<double, double> average(const Meter& meter, double kl_weight, double most);
  Measurement read(const Meter& meter, std::int64_t draw, double kl_weight);

  FitOptions options_;
  double entries_;  ///< that are observed
  double checkpoint_bytes_ = 0;
  std::optional<Excerpts> excerpts_;
  std::unique_ptr<BlockModel> block_;
  std::unique_ptr<Plan> plan_;
  std::unique_ptr<Device> device_;
  BlockDevice* blocks_ = nullptr;
  std::vector<Executable> programs_;
  double rounding_ = 0;  ///< of the last measurement
};

/// Missing ones included.
double observed_entries(const Model& model);

}  // namespace famc

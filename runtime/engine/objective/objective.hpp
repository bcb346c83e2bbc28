#pragma once

#include <string>
#include <vector>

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

/// A model compiled for its data, with its guides and its optimiser's state on the device.
class Trainer {
 public:
  /// For a plan that is lowered.
  Trainer(std::unique_ptr<TrainingPlan> plan, const FitOptions& options);
  /// In blocks, which are shortened if a GPU has no room for one. `whole` is the plan for all the samples.
  Trainer(const Excerpts& excerpts, Blocking& blocking, const TrainingPlan& whole, const FitOptions& options,
          bool may_expand_squares);

  const TrainingPlan& plan() const { return *plan_; }
  /// Null unless the samples are in blocks.
  BlockDevice* blocks() { return blocks_; }
  bool draws() const;
  bool expands() const;

  /// Sets the guides, clears the optimiser's memory and remembers that state.
  void start_from(const Posterior& posterior);
  /// `held` lists variables that do not move.
  void step(std::int64_t draw, double rate, std::int64_t age, const std::vector<float>& held);
  /// The same in blocks, for the samples' own latents alone.
  void place(std::int64_t draw, double rate, std::int64_t age);
  /// What training climbs, always at the same draws, so that two values differ only by the progress made.
  Measurement measure();
  /// The same, averaged over many draws.
  double mean_objective(int most_draws = 400) {
    return average(plan_->progress, options_.kl_weight, most_draws).first;
  }
  /// The same at a few fixed draws, with its gradient by all the locations in a row.
  std::pair<Measurement, std::vector<double>> height_and_slope(int draws);
  /// The plain ELBO and its standard error.
  std::pair<double, double> elbo();

  void remember();
  /// Returns to the guides that were last remembered, with the optimiser's memory cleared.
  void undo();

  Posterior posterior();
  void move_to(const Posterior& posterior) { upload_posterior(*device_, plan_->guides, posterior); }
  /// For each point estimate, what its steps have learnt in place of a variance.
  std::vector<std::vector<float>> point_variances();
  /// All the arrays that are not in the posterior.
  std::vector<std::vector<float>> state();
  void restore(const Posterior& posterior, const std::vector<std::vector<float>>& state);

 private:
  void add_remembered();
  void set_pace(double rate, std::int64_t age, const std::vector<float>& held);
  void run(std::size_t list, std::int64_t draw);
  std::pair<double, double> average(const Meter& meter, double kl_weight, double most);
  Measurement read(const Meter& meter, std::int64_t draw, double kl_weight);

  const FitOptions& options_;
  std::unique_ptr<BlockModel> block_;
  std::unique_ptr<TrainingPlan> plan_;
  std::unique_ptr<Device> device_;
  BlockDevice* blocks_ = nullptr;
  bool has_minibatches_ = false;
  double entries_ = 1;  ///< that are observed
  std::vector<Executable> programs_;
  std::vector<Node> remembered_;
  std::vector<Node> state_;
  double rounding_ = 0;  ///< of the last measurement
};

}  // namespace famc

#pragma once
// Going uphill from where the guides are: windows of first-order steps, with Newton's step where they crawl,
// and the rule that says when to stop.

#include "runtime/infer/fit.hpp"
#include "runtime/infer/newton.hpp"
#include "runtime/infer/position.hpp"
#include "runtime/infer/steps.hpp"

namespace famc {

/// Only a location or an objective that grows without bound gets this far: its square nears the end of
/// float32.
inline constexpr float runaway = 1e18F;

class Ascent {
 public:
  /// `fit` gets the trace, the times and what is left to gain. `fixed` lists variables that never move.
  Ascent(Model& model, const Dataset& data, const FitOptions& options, Fit& fit, std::vector<int> fixed);

  /// Again, whenever the model's sizes have changed.
  void compile();
  Objective& objective() { return objective_.value(); }

  /// Goes on from these guides at the full rate. False if the objective is not finite there.
  bool set_out(const Posterior& posterior);
  /// The same from where they are.
  bool set_out();

  /// Enters the last phase.
  void settle();

  enum class Outcome : std::uint8_t { Going, Measured, Arrived, Diverged };
  /// One step, and after a window of them a review. It has `Arrived` at the end of the position's phase.
  Outcome advance();
  /// Checks the steps since the last review, if they have left the objective anything but finite.
  Outcome close();
  /// Says in the fit how much is left, without moving.
  void estimate_remaining();

  /// Refits briefly from `proposal`, and stays there if the objective comes to exceed that of the
  /// `incumbent`, which the guides are at. Otherwise, or if the likelihood falls by over `most_lost`, it
  /// returns to that.
  bool prefers(const Posterior& proposal, const Posterior& incumbent, double most_lost);
  /// The least gain that counts as progress, in nats.
  double least_gain() const;

  Position at;
  std::vector<int> held;  ///< for the first few steps, while all else finds its units around them

 private:
  bool is_noisy() { return objective().plan().draws() || objective().plan().has_minibatches; }
  bool may_glide();
  bool is_due() const;
  double rate() const;
  void forget();
  void step();
  Outcome end_window();
  Outcome review_or_put_off(const Measurement& now);
  Outcome review(Measurement now);
  NewtonStep newton(Measurement& height, bool is_evidence, bool moves);

  Model& model_;
  const Dataset& data_;
  const FitOptions& options_;
  Fit& fit_;
  std::vector<int> fixed_;
  std::optional<Objective> objective_;
  StepRule rule_;
  Curvature curvature_;
  std::map<Node, std::vector<float>> before_newton_;
  double entries_ = 0;   ///< of the variables that move
  double patience_ = 1;  ///< with the noise of draws, as a multiple of the usual
};

}  // namespace famc

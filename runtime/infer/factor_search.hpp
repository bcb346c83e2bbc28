#pragma once
// No step takes a fit from a factor of noise to none, or moves a factor from one set to another. So such
// moves are proposed, from the structure that the compiler finds, and kept if they raise the ELBO.

#include "runtime/infer/ascent.hpp"

namespace famc {

class FactorSearch {
 public:
  FactorSearch(Model& model, const Dataset& data, Ascent& ascent, std::uint64_t seed)
      : model_(model), data_(data), ascent_(ascent), seed_(seed) {}

  /// Drops factors that explain no more than noise would, and cost the ELBO more than that. True if
  /// there was any.
  bool drop_idle();
  /// Drops those that explain no more than noise would, and mostly in one sample. A sparse prior makes such a
  /// factor cheap, but it is that sample's own noise.
  void drop_lonely();
  /// What to add to the ELBO, so that a start is no worse for keeping a factor that may not be dropped.
  double overcharge();

  enum class Outcome : std::uint8_t { Kept, Rejected, NoneLeft };
  /// Tries the move with this number, counting over: dropping the weakest factor of each axis, with its
  /// like and alone; filling its free places from the residual; and handing each of its factors to another
  /// axis.
  Outcome try_move(int number);

  /// Doubles each axis that may grow and whose factors all raise the ELBO. True if there was any.
  bool grow();

 private:
  const std::vector<Switches>& axes() { return ascent_.objective().plan().switches; }
  /// The plan's may be those of a block.
  std::vector<Switches> whole_axes() { return axes().empty() ? axes() : find_switches(model_); }
  std::vector<float> dropped(std::size_t axis) {
    return ascent_.objective().device().download(ascent_.objective().plan().dropped[axis]);
  }
  /// What is lost without a factor, with nothing refitted; infinite for one that is out already.
  struct Worth {
    double elbo = HUGE_VAL;
    double likelihood = HUGE_VAL;
  };
  std::vector<Worth> worths(std::size_t axis);
  double noise_level(const Switches& switches) const;
  /// `change` gets a copy of the posterior, on the leader, and says whether it has anything to propose.
  Outcome propose(const std::function<bool(Posterior&)>& change, double most_lost = HUGE_VAL);
  Outcome drop_weakest(std::size_t axis, const Switches& switches, bool with_its_like);
  Outcome fill(std::size_t axis, const Switches& switches);
  bool add_from_residual(const Switches& switches, Posterior& posterior);
  bool hand_over(const Switches& from, std::int64_t k, const Switches& to, Posterior& posterior);

  Model& model_;
  const Dataset& data_;
  Ascent& ascent_;
  std::uint64_t seed_;
  /// For each axis, with the objective as it was then. Each factor costs a pass.
  std::map<std::size_t, std::pair<double, std::vector<Worth>>> last_worths_;
};

}  // namespace famc

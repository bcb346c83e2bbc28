#pragma once

#include <vector>

#include "compiler/algebra/cost.hpp"
#include "compiler/batching/totals.hpp"
#include "compiler/objective/elbo.hpp"
#include "runtime/engine/blocks/block_model.hpp"
#include "runtime/infer/update.hpp"

namespace famc {

/// A program that evaluates terms. It leaves their parts for the host to add in float64.
struct Meter {
  struct Part {
    std::size_t term;
    double coefficient;
    Node leaf;  ///< null for a constant
  };
  std::vector<Term> terms;
  std::vector<Part> parts;
  std::size_t program = 0;
};

/// All that the compiler makes of a model and its data. `lower_for_device` adds the programs.
struct TrainingPlan {
  TrainingPlan(Model& model, const Dataset& dataset, const FitOptions& options,
               bool may_expand_squares = true);
  /// For one block of the samples that `whole` was made for.
  TrainingPlan(BlockModel& block, const TrainingPlan& whole, const FitOptions& options,
               bool may_expand_squares, bool has_minibatches);

  Model& model;
  std::unique_ptr<const BoundData> own_data;  ///< null for a block
  const BoundData& data;
  Guides guides;
  std::vector<Term> terms;  ///< as they are differentiated
  Update update;
  Meter bound;     ///< the plain ELBO
  Meter progress;  ///< with the observations' weights; the same as `bound` where there are none
  /// For a model small enough to follow ridges: where the last program but one leaves each location's
  /// gradient.
  std::vector<Node> slopes;
  Cost step_cost;  ///< over all the samples
  /// What the programs compute: the step, the meters and the slopes. For a block each is a pass, with two
  /// lists.
  std::vector<Outputs> lists;
  std::vector<Pass> passes;
  Outputs hoisted;
  std::shared_ptr<Processor> processor = open_cpu();  ///< what the programs are made for
  std::string device = "cpu";                         ///< for `Fit::device`
  std::string device_notice;                          ///< for `FitHooks::notice`, unless it is empty
  std::vector<kernel::Program> programs;              ///< the step first, and the work on data alone last

 private:
  void derive(const FitOptions& options, bool may_expand_squares, const Batching& batching,
              bool follows_ridges);
};

}  // namespace famc

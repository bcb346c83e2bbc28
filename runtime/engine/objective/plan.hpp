#pragma once
// The ELBO of a model and its data as formulas, and the lists of outputs that are to be compiled from them.

#include "compiler/algebra/cost.hpp"
#include "compiler/batching/totals.hpp"
#include "compiler/objective/elbo.hpp"
#include "compiler/structure/switches.hpp"
#include "runtime/engine/blocks/block_model.hpp"
#include "runtime/engine/device/programs.hpp"
#include "runtime/engine/objective/options.hpp"

namespace famc {

/// A list that evaluates terms. It leaves their parts for the host to add in float64.
struct Meter {
  struct Part {
    std::size_t term;
    double coefficient;
    Node leaf;  ///< null for a constant
  };
  std::vector<Term> terms;
  std::vector<Part> parts;
  std::size_t list = 0;
};

/// Missing ones included.
double observed_entries(const Model& model);

/// What stands in for the sd of a point estimate until its curvature has been measured.
inline constexpr float first_unit = 0.1;

struct Plan;

struct Recipe {
  FitOptions options;
  /// Adds the lists that use the gradients. The first is the one that is run most, which is called a step.
  std::function<void(Plan&)> add_lists;
  bool may_expand_squares = true;
  bool requires_memory = true;  ///< it is refused if the least that it needs is not to be had
};

struct Plan {
  Plan(Model& model, const Dataset& dataset, const Recipe& recipe);
  /// For one block of the samples that `whole` was made for.
  Plan(BlockModel& block, const Plan& whole, const Recipe& recipe, bool has_minibatches);

  /// Returns its number.
  std::size_t add(List list);
  Node add_setting(const char* name);
  /// A leaf with the shape of another, which keeps its value between runs and starts at zero.
  Node add_state(Node like, const char* name);
  /// The same, but of no use once the work in hand is done, and so in no checkpoint.
  Node add_scratch(Node like, const char* name);
  /// The sd of a variable's guide, or what stands in for that of a point estimate.
  Node spread(std::size_t variable) const;
  /// 0 at the entries of factors that have been dropped, and 1 elsewhere.
  Node kept(std::size_t variable) const;
  bool is_local(Node leaf) const { return weights && leaf->axes.covers(weights->axes); }
  bool draws() const;

  Model& model;
  std::unique_ptr<const BoundData> own_data;  ///< null for a block
  const BoundData& data;
  Guides guides;
  Node weights;                  ///< of a block's rows; null for a whole model
  bool has_minibatches = false;  ///< the shared latents' gradients are those of some of the samples
  std::vector<Term> terms;       ///< as they are differentiated
  std::vector<Node> parameters;
  std::map<Node, Node> gradients;         ///< by parameter
  std::vector<Node> remembered;           ///< a copy of each parameter, to return to
  std::map<std::size_t, Node> log_units;  ///< by variable: how far a point's `spread` is from a first guess
  std::vector<Switches> switches;         ///< none with a set number of steps
  std::vector<Node> dropped;              ///< for each of those, 1 at the factors that are out of the model
  std::vector<Node> state;
  std::vector<Node> scratch;
  Meter bound;          ///< the plain ELBO
  Meter progress;       ///< with the observations' weights; the same as `bound` where there are none
  Cost step_cost;       ///< over all the samples
  double observed = 0;  ///< entries, likewise
  /// For a block, each list has become a pass, and stands here as two.
  std::vector<List> lists;
  std::vector<Pass> passes;

  // `lower_for_device` fills in the rest.
  Outputs hoisted;
  std::shared_ptr<Processor> processor = open_cpu();
  std::string device = "cpu";
  std::string device_notice;
  std::vector<kernel::Program> programs;  ///< for each list, and then the work on data alone

 private:
  void derive(const Recipe& recipe, double blocks);
};

}  // namespace famc

#pragma once
// Factors that can be taken out of a model one at a time, so that the ELBO can choose among them.

#include "compiler/structure/structure.hpp"

namespace famc {

/// From a variable's unconstrained value to what a side uses, in order of preference.
enum class Link : std::uint8_t { Identity, Exp, Softplus, Rectifier, Sigmoid };

/// Nothing unless `node` is one of those functions of `base`.
std::optional<Link> link_of(Node node, Node base);

/// A free axis of factors whose sides are integrated over, so that the ELBO charges for each factor.
struct Switches {
  Axis factor = no_axis;
  std::vector<FactorSet> sets;
  /// For each product, a variable and its link, of which the product is a multiple.
  std::vector<std::pair<int, Link>> silencers;
  /// The variables whose entries at a factor serve that factor alone, and so go with it.
  std::vector<int> own;
};

std::vector<Switches> find_switches(const Model& model);

/// Multiplies the factors' part in each likelihood by `kept`, which runs along their axis.
void apply_switches(Model& model, const Switches& switches, Node kept);

}  // namespace famc

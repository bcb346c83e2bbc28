#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "compiler/objective/guide.hpp"

namespace famc {

/// What one statement adds to the ELBO.
struct Term {
  std::string name;  ///< in words, such as "the prior of w"
  std::string place;
  bool is_divergence = false;  ///< a prior with its guide's entropy, which the KL weight scales
  Node value;                  ///< a scalar, arranged for computing and for `differentiate`
  bool expanded = false;       ///< see `Arranged`
  std::set<int> drawn;
  std::vector<Node> causes;
};

struct ElboForm {
  Draws draws = Draws::Exact;
  bool weighted = false;  ///< with the weights of `observe ... weight`
  bool may_expand_squares = true;
  Node sample_weights = {};                        ///< for a model of one block: see `weigh_sums`
  std::map<std::size_t, Node> prior_weights = {};  ///< by variable, entry by entry
  Quadrature quadrature = {};                      ///< for the terms in which it leaves nothing to draw
};

/// `data` replaces the model's data leaves by what is known of them once they are bound.
std::vector<Term> elbo_terms(const Model& model, const Guides& guides, const std::map<Node, Node>& data,
                             const ElboForm& form);

}  // namespace famc

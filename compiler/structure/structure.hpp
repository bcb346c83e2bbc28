#pragma once

// Which variables multiply over which axis, in which likelihood. It is read from the graph alone, so that
// starts, sorting and variance explained serve a user's model as they serve a shipped one.

#include <optional>
#include <vector>

#include "compiler/model/model.hpp"

namespace famc {

/// One of the matrices of a factor product.
struct Side {
  Node value;                  ///< over `axis` and the factor axis
  Axis axis = no_axis;         ///< one of the observation's axes
  std::vector<int> variables;  ///< the indices in `Model::variables` of those in `value`, increasing
};

/// A sum over the factor axis of scores times loadings, in one observation.
struct FactorView {
  int observation = -1;
  Node product;   ///< the `Sum` node
  Side loadings;  ///< also holds whatever varies along the factor axis alone
  /// Where `Observation::mean` is this times the sum of scores times loadings, plus other terms; else null.
  Node multiplier;
  /// The index in `Model::inputs` of a label column on the scores' axis that the likelihood reads, or -1.
  int groups = -1;
  std::vector<Side> further;  ///< in a tensor, one for each axis beyond the first two

  /// A tensor is unfolded into a matrix with these axes along its columns. The loadings' own is last.
  std::vector<Axis> columns() const;
  /// The loadings of those columns.
  Node unfolded() const;
};

/// Scores, and the observations that share them. With one view the scores lie along its first axis.
struct FactorSet {
  Axis factor = no_axis;
  /// A used input carries the factor axis or a copy of it, so each factor stands for something named.
  bool labelled = false;
  Side scores;
  std::vector<FactorView> views;
};

/// The factor products of all observations, in the order of the model's statements.
std::vector<FactorSet> find_factor_sets(const Model& model);

/// The indices in `Model::variables` of those that `node` depends on, increasing.
std::vector<int> variables_in(const Model& model, Node node);

/// The operands of a product, with nested products flattened; any other node is its own single operand.
std::vector<Node> multiplicands(Node node);

/// The c for which `node` is c * `part` plus terms without `part`; null if there is none. With `normalised`,
/// totals of `part` may be in c.
Node linear_coefficient(Node node, Node part, bool normalised = false);

/// A product as one operand without `columns` times one without `rows`. Scalars go with the columns.
struct Separated {
  Node along_rows;
  Node along_columns;
};

/// Nothing if one of the multiplicands of `node` varies along both.
std::optional<Separated> separate(Node node, Axis rows, const Axes& columns);

/// What multiplies the product in the view's mean; nothing if the factors act through a link.
std::optional<Separated> multiplier_of(const FactorSet& set, const FactorView& view);

/// The support of the values behind the data. Censored times and readings are positive, whatever marks them.
Support underlying_support(const Observation& observation);

/// Whether a used input carries `axis` or a copy of it.
bool is_labelled(const Model& model, Axis axis);

}  // namespace famc

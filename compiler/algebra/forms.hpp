#pragma once

// The two normal forms that the rewrites think in: a sum of scaled terms, and a product of powers.

#include <map>
#include <vector>

#include "compiler/graph/graph.hpp"

namespace famc {

struct LinearForm {
  double constant = 0;
  std::map<Node, double> terms;  ///< each with its coefficient
};

struct ProductForm {
  double coefficient = 1;
  std::map<Node, double> powers;  ///< exp(c * x) is held as exp(x) to the power c

  /// Multiplies by `node` to the power `exponent`, splitting it into its own factors where signs allow.
  ProductForm& times(Node node, double exponent = 1);
  ProductForm& times(const ProductForm& other);
  ProductForm without(Node factor) const;
};

/// Like terms are collected, and those that cancel are gone.
LinearForm linear_form(Node node);
inline ProductForm product_form(Node node) { return ProductForm().times(node); }

/// Adds the terms of data alone first: an offset of thousands then leaves before it costs precision.
Node build(Graph& graph, const LinearForm& form);
Node build(Graph& graph, const ProductForm& form);

/// The form's factors, multiplied into as few groups as possible without forming any new set of axes.
std::vector<Node> grouped_factors(const ProductForm& form);

/// A lookup or a rename: it commutes with every elementwise function.
inline bool is_view(Node node) { return node->op == Op::Lookup || node->op == Op::Rename; }
/// The same view of another operand.
Node view_like(Node view, Node operand);

}  // namespace famc

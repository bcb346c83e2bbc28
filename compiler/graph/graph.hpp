#pragma once

// The expression graph: immutable, interned nodes over named axes. Equal expressions are the same node.

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "compiler/graph/axes.hpp"

namespace famc {

enum class Op : std::uint8_t {
  Constant,  ///< `value`
  Leaf,      ///< the whole of `Graph::tensors[tensor]`
  Size,      ///< the length of `from`: a scalar that is known once the data are bound
  Position,  ///< 0, 1, 2, ... along `from`

  Add,
  Mul,
  Pow,  ///< to the constant power `value`
  Min,
  Max,
  Less,
  LessEqual,
  Equal,
  NotEqual,
  Where,

  Exp,
  Expm1,
  Log,
  Log1p,
  Abs,
  Sin,
  Cos,
  Tanh,
  Sigmoid,
  Logit,
  Softplus,
  LogAddExp,
  NormalCdf,
  LogNormalCdf,
  Lgamma,
  Digamma,
  LogRising,      ///< lgamma(a + b) - lgamma(a), without the cancellation
  DigammaRising,  ///< digamma(a + b) - digamma(a), likewise

  Sum,     ///< over the axes that the operand has and the node lacks
  Lookup,  ///< operand 0 with `from` replaced by the axis `to` of the label column in operand 1
  Rename,  ///< the operand with `from` called `to`; the diagonal if it has both
  /// The inverse of the lower Cholesky factor of each matrix with rows along `from` and columns along `to`.
  InverseCholesky,
  // The next two walk along `from` in the order of operand 1, which lists its positions, or against that if
  // `value` is -1. Each position meets only those of its own group: operand 2, a position on `to`.
  Cumsum,
  Lag,      ///< the entry that was met last, or 0
  Largest,  ///< along `from`. If `value` is 0 it passes no gradient
  Damp,     ///< the operand's value, with its gradient multiplied by `value`
};

/// What a leaf stands for.
enum class Role : std::uint8_t {
  Data,     ///< an input, zero where it is missing
  Seen,     ///< 1 where the tensor `source` is present and 0 where it is missing
  Labels,   ///< a label column as its 0/1 indicator; `axes` is {row axis, label axis}
  Order,    ///< the positions along its axis, in the order of some data's values
  Latent,   ///< a real random variable whose guide is Normal (or a point)
  Gate,     ///< a 0/1 random variable whose guide is Bernoulli
  State,    ///< what the optimiser changes
  Setting,  ///< a scalar that the runtime sets before a run
  Noise,    ///< standard Normal draws, fresh in each run
};

enum class Sign : std::uint8_t { Any, NonNegative, Positive };

struct AxisInfo {
  std::string name;
  std::int64_t size = 0;    ///< 0 until the data are bound
  Axis original = no_axis;  ///< set for a copy, which has the original's size and labels
  std::int64_t whole = 0;   ///< set where the axis is one block of a longer one, to that one's length
};

struct Tensor {
  std::string name;
  Role role = Role::Data;
  std::vector<Axis> axes;  ///< in declared order, which is the row-major order outside the compiler
  int source = -1;         ///< the data whose missing entries a mask, or a list of holes, describes
  Sign sign = Sign::Any;
  bool sparse = false;  ///< held as its non-zeros only; it then has two axes
  double density = 1;   ///< the share of entries that are not zero
};

class Graph;
struct NodeData;

/// A handle to a node, or null.
class Node {
 public:
  Node() = default;
  explicit Node(const NodeData* data) : data_(data) {}

  const NodeData* operator->() const { return data_; }
  Node operator[](std::size_t operand) const;
  Graph& graph() const;
  explicit operator bool() const { return data_ != nullptr; }
  bool operator==(const Node&) const = default;
  /// Order of creation, so operands come before their users and no pass depends on addresses.
  bool operator<(const Node& other) const;

 private:
  const NodeData* data_ = nullptr;
};

struct NodeData {
  Op op = Op::Constant;
  std::vector<Node> operands;
  Axes axes;
  double value = 0;
  int tensor = -1;
  Axis from = no_axis;
  Axis to = no_axis;

  int id = 0;
  unsigned roles = 0;  ///< one bit for each role among the leaves below
  Graph* graph = nullptr;
  Sign sign = Sign::Any;
  bool partial = false;   ///< may be infinite or NaN at finite inputs, as log(x) is
  int pattern = -1;       ///< a sparse tensor outside whose non-zeros the node is constant
  double background = 0;  ///< that constant

  bool vanishes() const { return pattern >= 0 && background == 0; }
  bool has(Role role) const { return (roles >> static_cast<unsigned>(role) & 1U) != 0; }
  bool is_random() const { return has(Role::Latent) || has(Role::Gate); }
  /// A function of the data alone.
  bool is_fixed() const {
    return !is_random() && !has(Role::State) && !has(Role::Setting) && !has(Role::Noise);
  }
  bool is(double constant) const { return op == Op::Constant && value == constant; }
};

inline Node Node::operator[](std::size_t operand) const { return data_->operands[operand]; }
inline Graph& Node::graph() const { return *data_->graph; }
inline bool Node::operator<(const Node& other) const { return data_->id < other.data_->id; }

/// Owns the nodes, which point back to it: it never moves.
class Graph {
 public:
  Graph() = default;
  Graph(const Graph& other);
  Graph& operator=(const Graph&) = delete;

  std::deque<AxisInfo> axes;
  std::deque<Tensor> tensors;

  Axis add_axis(std::string name, std::int64_t size = 0);
  Axis copy_axis(Axis axis, std::string name);
  /// A copy of `axis` that is not in `taken`, reused between calls so that equal sums stay equal nodes.
  Axis spare_axis(Axis axis, const Axes& taken);
  Axis original(Axis axis) const;
  std::multiset<Axis> originals(const Axes& space) const;
  std::int64_t size(Axis axis) const { return axes[original(axis)].size; }
  /// The number of entries over `space`; a double because unformed products can be astronomically large.
  double volume(const Axes& space) const;

  Node add_tensor(Tensor tensor);
  Node leaf(int tensor);
  Node constant(double value);
  Node size_of(Axis axis);
  Node position(Axis axis);

  /// Returns the one node with these fields, without folding. Passes use the functions below instead.
  Node intern(NodeData data);
  std::size_t node_count() const { return nodes_.size(); }
  /// Of a node of the graph that this one is a copy of.
  Node counterpart(Node node) const { return Node(&nodes_[node->id]); }

 private:
  using Key = std::tuple<Op, std::vector<int>, std::uint64_t, int, Axis, Axis, Axes>;
  std::deque<NodeData> nodes_;
  std::map<Key, Node> index_;
  std::map<Axis, std::vector<Axis>> spares_;
};

// Construction. These fold constants and identities (x + 0, x * 1), and nothing that could hide a NaN.

/// Any operation from `Add` to `DigammaRising`, except `Pow`.
Node apply(Op op, std::vector<Node> operands);
Node pow(Node base, double exponent);
/// An axis that `operand` lacks multiplies it by that axis's size.
Node sum(const Axes& over, Node operand);
/// `labels` is a leaf with the role `Labels`.
Node lookup(Node operand, Node labels);
Node rename(Node operand, Axis from, Axis to);
/// `columns` is a copy of `rows`, and the matrices are symmetric and positive definite.
Node inverse_cholesky(Node matrix, Axis rows, Axis columns);

/// How `cumsum` and `lag` go along an axis.
struct Route {
  Axis axis = no_axis;
  Node order = {};   ///< a leaf with the role `Order`, or null for the axis's own
  Node labels = {};  ///< of the groups that are walked apart, or null
};

Node cumsum(Node operand, const Route& route);
Node lag(Node operand, const Route& route);
/// The same walk as `walk` takes, the other way: the transpose of that linear map.
Node walk_back(Node walk, Node operand);
Node largest(const Axes& over, Node operand, bool passes_gradient = true);
/// log(sum(over, weight * exp(exponent))), without overflow.
Node log_sum_exp(const Axes& over, Node exponent, Node weight);
Node damp(Node operand, double factor);
/// The same operation on other operands.
Node rebuild(Node node, std::vector<Node> operands);

inline Node operator+(Node a, Node b) { return apply(Op::Add, {a, b}); }
inline Node operator*(Node a, Node b) { return apply(Op::Mul, {a, b}); }
inline Node operator+(Node a, double b) { return a + a.graph().constant(b); }
inline Node operator+(double a, Node b) { return b + a; }
inline Node operator*(Node a, double b) { return a * a.graph().constant(b); }
inline Node operator*(double a, Node b) { return b * a; }
inline Node operator-(Node a) { return a * -1.0; }
inline Node operator-(Node a, Node b) { return a + -b; }
inline Node operator-(Node a, double b) { return a + -b; }
inline Node operator-(double a, Node b) { return a + -b; }
inline Node operator/(Node a, Node b) { return a * pow(b, -1); }
inline Node operator/(Node a, double b) { return a * (1 / b); }
inline Node operator/(double a, Node b) { return a * pow(b, -1); }

inline Node exp(Node x) { return apply(Op::Exp, {x}); }
inline Node log(Node x) { return apply(Op::Log, {x}); }
inline Node abs(Node x) { return apply(Op::Abs, {x}); }
inline Node sqrt(Node x) { return pow(x, 0.5); }
inline Node sigmoid(Node x) { return apply(Op::Sigmoid, {x}); }
inline Node softplus(Node x) { return apply(Op::Softplus, {x}); }
inline Node min(Node a, Node b) { return apply(Op::Min, {a, b}); }
inline Node max(Node a, Node b) { return apply(Op::Max, {a, b}); }
inline Node min(Node a, double b) { return min(a, a.graph().constant(b)); }
inline Node max(Node a, double b) { return max(a, a.graph().constant(b)); }
inline Node less(Node a, Node b) { return apply(Op::Less, {a, b}); }
inline Node non_zero(Node x) { return apply(Op::NotEqual, {x, x.graph().constant(0)}); }
inline Node where(Node condition, Node a, Node b) { return apply(Op::Where, {condition, a, b}); }
inline Node where(Node condition, Node a, double b) { return where(condition, a, a.graph().constant(b)); }

// Traversal.

inline bool is_elementwise(Op op) { return op >= Op::Add && op <= Op::DigammaRising; }
inline bool is_running(Op op) { return op == Op::Cumsum || op == Op::Lag; }
/// It visits the positions along `from` one after another.
inline bool is_walk(Op op) { return is_running(op) || op == Op::Largest; }
inline bool is_scaled(Node node) { return node->op == Op::Mul && node[0]->op == Op::Constant; }
/// A sum of a product in which neither factor has all the axes: a matrix product.
inline bool is_contraction(Node node) {
  return node->op == Op::Sum && node[0]->op == Op::Mul && node[0][0]->axes != node[0]->axes &&
         node[0][1]->axes != node[0]->axes;
}
inline Axes summed_axes(Node sum) { return sum[0]->axes - sum->axes; }
inline const Tensor& tensor_of(Node leaf) { return leaf.graph().tensors[leaf->tensor]; }

/// Every node under `roots`, once, operands first.
std::vector<Node> reachable(const std::vector<Node>& roots);

/// Rebuilds `roots` from the leaves up. `rule` sees each node with its operands already rewritten.
std::vector<Node> rewrite(const std::vector<Node>& roots, const std::function<Node(Node)>& rule);
Node rewrite(Node root, const std::function<Node(Node)>& rule);

/// Replaces each key by its value, which may have fewer axes but no others.
Node substitute(Node root, const std::map<Node, Node>& replacements);

}  // namespace famc

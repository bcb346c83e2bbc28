#pragma once

// Cuts a graph into jobs: the values that must be stored, because a sum produces them or a loop over other
// axes reads them. Everything else is computed in registers by the jobs that use it.

#include <map>
#include <set>
#include <vector>

#include "compiler/algebra/sparsity.hpp"
#include "compiler/kernel/ir.hpp"
#include "compiler/kernel/layout.hpp"

namespace famc::kernel {

struct Output {
  Node target;  ///< a leaf. Every output of a program sees its old value
  Node value;
};

inline std::vector<Node> values_of(const std::vector<Output>& outputs) {
  std::vector<Node> values;
  values.reserve(outputs.size());
  for (const Output& output : outputs) values.push_back(output.value);
  return values;
}

/// An axis this short is never split between tasks.
inline constexpr std::int64_t least_tile = 64;

/// A place where a node's entries are kept.
struct Slot {
  enum class Kind : std::uint8_t {
    Tensor,
    Value,
    Partials,   ///< a sum, one copy for each task that adds to it
    Packed,     ///< with the axis `inner` innermost, for a sparse kernel
    Densified,  ///< one tile of a sparse tensor
  };
  Node node;
  Kind kind = Kind::Value;
  Axis inner = no_axis;

  bool operator<(const Slot& other) const {
    return std::tie(node, kind, inner) < std::tie(other.node, other.kind, other.inner);
  }
};

struct Read {
  Slot slot;
  std::map<Axis, Axis> names;  ///< what the reader calls each axis of the slot's node

  /// The reader's position along `axis` is the only one that it needs.
  bool follows(Axis axis) const { return names.contains(axis) && names.at(axis) == axis; }
};

/// The loops that a job runs in.
struct Nest {
  enum class Kind : std::uint8_t { Noise, Contraction, Map, Sparse, Cholesky, Walk };
  Kind kind = Kind::Map;
  Axes space;
  Axis lane = no_axis;
  Axis row = no_axis;     ///< set where the work is too large for the cache unless this axis is tiled as well
  bool is_split = false;  ///< tasks share out its rows too, so its loop over them is a kernel of its own

  /// It has a kernel to itself, which is not tiled along a lane axis.
  bool stands_alone() const { return kind >= Kind::Sparse; }
  bool operator==(const Nest&) const = default;
};

struct Job {
  Nest nest;
  Slot slot;                    ///< what it produces, unless it has `outputs`
  std::vector<Output> outputs;  ///< all those with the nest's axes
  bool reduces = false;

  /// The nodes that its loops need.
  std::vector<Node> roots;
  /// Jobs that come first, with how their results are read.
  std::vector<std::pair<std::size_t, Read>> needs;
  /// Jobs that read the old value of one of the outputs, and so come no later.
  std::vector<std::size_t> readers;
};

/// What a map computes in registers, and what it loads.
struct Cone {
  std::vector<Node> computed;
  std::vector<Read> reads;
};

class Jobs {
 public:
  Jobs(Graph& graph, const std::vector<Output>& outputs, const Target& target);

  /// The slot that a nest loads `node` from.
  Read locate(Node node, const Nest& nest) const;
  /// Whether a map computes the node itself: elementwise work, or adding up the partial copies of a sum.
  bool is_inline(Node node, const Nest& nest) const;
  /// Walks down from `roots`, stopping at what is not inline and at `loaded`.
  Cone cone(const std::vector<Node>& roots, const Nest& nest, const std::set<Node>& loaded = {}) const;
  std::vector<Read> reads_of(const Job& job) const;

  /// The most tasks that the rows along this axis are worth.
  std::int64_t row_pieces(Axis row) const;

  Graph& graph;
  Target target;
  std::map<Node, SparseSum> sparse;
  std::vector<Job> list;

 private:
  bool has_partials(Node node) const;
  Axis row_axis(const Axes& space, Axis lane) const;
  Nest nest_over(const Axes& space) const;
  Nest nest_of_sum(Node sum) const;
  bool splits(Axis lane, Axis row) const;
  Job job_for(const Slot& slot) const;
  void link();

  std::set<Node> targets_;
  std::set<Axes> state_spaces_;
  std::set<Axes> sparse_spaces_;
};

}  // namespace famc::kernel

#pragma once

// The processes that `mpirun` started together. Without it the team is this process, and MPI is never loaded.
// Unless a comment says otherwise, every rank makes the same calls in the same order.

#include <cstddef>
#include <cstring>
#include <functional>
#include <span>
#include <type_traits>
#include <vector>

#include "runtime/system/context.hpp"

namespace famc::team {

using Bytes = std::vector<std::byte>;

/// By default `mpirun` binds a rank to one core, or to one socket. This undoes a binding that leaves a rank
/// less than its share of the job's cores, and returns the most threads to use. Call it before any is
/// started.
int take_cores();
/// A UserError if this is one of several copies from another launcher, each of which would do all the work.
void refuse_other_launchers();
/// Loads and starts MPI, if this is one of several ranks.
void join();
/// Waits for the others. A process that exits without it ends them all.
void leave();

int rank();
int size();
inline bool leads() { return rank() == 0; }
/// The ranks that share this machine's memory, whether or not they are working alone.
int on_this_machine();

/// Adds up each entry over the ranks.
void sum(std::span<double> values);
bool any(bool holds);
/// The leader's.
Bytes broadcast(Bytes bytes);
/// Each rank's, on the leader; nothing on the others.
std::vector<Bytes> gather(Bytes bytes);
/// Between two ranks, and in order.
void send(int to, std::span<const std::byte> bytes);
Bytes receive(int from);

/// While one exists, this thread is a team of one.
struct Alone : InContext {
  Alone() : InContext(context_with(&Context::has_ranks, false)) {}
};

/// The leader does `work` alone, while the others answer what it asks of them.
void lead(const std::function<void()>& work);

/// Returns the number by which the leader can ask each rank for its own `answer`.
int offer(std::function<Bytes(const Bytes& question)> answer);
/// For the leader, inside `lead`. Any thread may ask.
Bytes ask(int rank, int service, const Bytes& question);

template <class Value>
Bytes to_bytes(const std::vector<Value>& values) {
  const std::span<const std::byte> bytes = std::as_bytes(std::span(values));
  return {bytes.begin(), bytes.end()};
}

template <class Value>
  requires std::is_trivially_copyable_v<Value>
std::vector<Value> from_bytes(const Bytes& bytes) {
  std::vector<Value> values(bytes.size() / sizeof(Value));
  if (!values.empty()) std::memcpy(values.data(), bytes.data(), values.size() * sizeof(Value));
  return values;
}

/// Replaces `values` by the leader's.
template <class Value>
void share(std::vector<Value>& values) {
  if (size() > 1) values = from_bytes<Value>(broadcast(to_bytes(values)));
}

template <class Value>
Value from_leader(const Value& own) {
  std::vector<Value> values{own};
  share(values);
  return values[0];
}

}  // namespace famc::team

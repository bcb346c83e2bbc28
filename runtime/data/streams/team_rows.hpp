#pragma once

// A matrix of which each rank has read its own run of rows. Every rank makes the same calls.

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "runtime/data/dataset.hpp"
#include "runtime/system/team.hpp"

namespace famc {

/// A source of all `rows`, which asks the other ranks for those that `own` lacks.
std::shared_ptr<const RowSource> rows_of_team(std::shared_ptr<const RowSource> own, std::int64_t rows);

/// Each rank does its `work`. A fault that any finds in the data is thrown by all, the first rank's first.
void check_together(const std::function<void()>& work);

/// Every rank's values, in the order of the ranks.
template <class Value>
std::vector<Value> from_all_ranks(std::vector<Value> values) {
  if (team::size() == 1) return values;
  team::Bytes all;
  for (const team::Bytes& part : team::gather(team::to_bytes(values)))
    all.insert(all.end(), part.begin(), part.end());
  return team::from_bytes<Value>(team::broadcast(std::move(all)));
}

}  // namespace famc

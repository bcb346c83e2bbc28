#include "runtime/data/streams/team_rows.hpp"

#include <algorithm>
#include <cstring>
#include <string>
#include <utility>

#include "compiler/error.hpp"
#include "runtime/data/rows.hpp"

namespace famc {
namespace {

template <class Values>
void pack(team::Bytes& bytes, const Values& values) {
  const std::size_t count = values.size();
  for (const auto part :
       {std::as_bytes(std::span<const std::size_t>{&count, 1}), std::as_bytes(std::span(values))})
    bytes.insert(bytes.end(), part.begin(), part.end());
}

/// Takes a list off the front of `bytes`, and appends it to `values`.
template <class Value>
void unpack(std::span<const std::byte>& bytes, std::vector<Value>& values) {
  std::size_t count = 0;
  std::memcpy(&count, bytes.data(), sizeof(count));
  values.resize(values.size() + count);
  if (count > 0) std::memcpy(&values[values.size() - count], &bytes[sizeof(count)], count * sizeof(Value));
  bytes = bytes.subspan(sizeof(count) + (count * sizeof(Value)));
}

team::Bytes answer(const RowSource& own, const team::Bytes& question) {
  const Array rows = own.read(team::from_bytes<std::int64_t>(question));
  team::Bytes bytes;
  if (rows.sparse) {
    pack(bytes, rows.sparse->offsets);
    pack(bytes, rows.sparse->columns);
    pack(bytes, rows.sparse->values);
  } else {
    pack(bytes, rows.dense);
  }
  return bytes;
}

void append_answer(Array& rows, std::span<const std::byte> bytes) {
  if (!rows.sparse) {
    unpack(bytes, rows.dense.own());
    return;
  }
  SparseRows& matrix = *rows.sparse;
  std::vector<std::int64_t> offsets;
  unpack(bytes, offsets);
  for (std::size_t i = 1; i < offsets.size(); ++i)
    matrix.offsets.push_back(std::ssize(matrix.values) + offsets[i]);
  unpack(bytes, matrix.columns.own());
  unpack(bytes, matrix.values.own());
}

class TeamRows : public RowSource {
 public:
  TeamRows(std::shared_ptr<const RowSource> own, std::int64_t rows)
      : own_(std::move(own)),
        rows_(rows),
        service_(team::offer([own = own_](const team::Bytes& question) { return answer(*own, question); })) {}

  Array read(RowList rows) const override {
    const RowList own = share_of(rank_, rows);
    Array all = own_->read(own);
    require(rank_ == 0 || own.size() == rows.size(), "only the leader reads another rank's rows");
    for (int other = 1; other < ranks_ && own.size() < rows.size(); ++other) {
      const RowList share = share_of(other, rows);
      if (share.empty()) continue;
      append_answer(all, team::ask(other, service_, team::to_bytes(std::vector(share.begin(), share.end()))));
    }
    return all;
  }

 private:
  RowList share_of(int rank, RowList rows) const {
    return {std::ranges::lower_bound(rows, first_row_of(rank, ranks_, rows_)),
            std::ranges::lower_bound(rows, first_row_of(rank + 1, ranks_, rows_))};
  }

  std::shared_ptr<const RowSource> own_;
  std::int64_t rows_;
  int service_;
  // Kept, since a rank that works alone is told that it is the only one.
  int rank_ = team::rank();
  int ranks_ = team::size();
};

}  // namespace

std::shared_ptr<const RowSource> rows_of_team(std::shared_ptr<const RowSource> own, std::int64_t rows) {
  if (team::size() == 1) return own;
  return std::make_shared<TeamRows>(std::move(own), rows);
}

void check_together(const std::function<void()>& work) {
  std::vector<char> fault;
  try {
    work();
  } catch (const UserError& error) {
    std::ranges::copy(error.marked() + '\0', std::back_inserter(fault));
  }
  const std::vector<char> faults = from_all_ranks(std::move(fault));
  if (!faults.empty()) throw UserError(faults.data());
}

}  // namespace famc

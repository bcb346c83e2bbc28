#include "compiler/kernel/builder.hpp"

#include <bit>
#include <ranges>

namespace famc::kernel {
namespace {

std::vector<int> ids_of(const std::vector<Value>& values) {
  std::vector<int> ids;
  ids.reserve(values.size());
  for (const Value value : values) ids.push_back(value.id);
  return ids;
}

}  // namespace

Value Builder::number(double value) {
  return pure(Code::Constant, Type::Float, {}, std::bit_cast<std::uint32_t>(static_cast<float>(value)));
}

Value Builder::constant_like(Value like, double value) {
  if (like.type() == Type::Float) return number(value);
  const auto whole = static_cast<std::int64_t>(value);
  return like.type() == Type::Index ? index(whole) : integer(static_cast<std::uint32_t>(whole));
}

std::optional<std::int64_t> Builder::known_index(Value value) const {
  const Instruction& source = instruction(value);
  if (source.code != Code::Constant || source.type != Type::Index) return {};
  return source.immediate;
}

Value Builder::append(Instruction instruction, std::size_t depth) {
  const int id = static_cast<int>(instructions_.size());
  instruction.id = id;
  instructions_.push_back(std::move(instruction));
  depths_.push_back(depth);
  scopes_[depth].body.push_back(id);
  return {this, id};
}

Value Builder::pure(Code code, Type type, const std::vector<Value>& operands, std::int64_t immediate,
                    int buffer) {
  const Key key{code, type, ids_of(operands), immediate, buffer};
  for (const Scope& scope : scopes_) {
    if (const auto found = scope.shared.find(key); found != scope.shared.end()) return {this, found->second};
  }
  std::size_t depth = scopes_.size() - 1;
  while (!scopes_[depth].is_barrier) --depth;
  if (operands.empty()) depth = 0;
  for (const Value operand : operands) depth = std::max(depth, depths_[operand.id]);
  const Value value = append({code, type, std::get<2>(key), immediate, buffer}, depth);
  scopes_[depth].shared.emplace(key, value.id);
  return value;
}

Value Builder::effect(Code code, Type type, const std::vector<Value>& operands, int buffer) {
  return append({code, type, ids_of(operands), 0, buffer}, scopes_.size() - 1);
}

std::pair<Value, std::int64_t> Builder::split_offset(Value value) {
  if (const auto constant = known_index(value)) return {Value(), *constant};
  const Instruction& source = instruction(value);
  if (source.code != Code::Add) return {value, 0};
  const auto constant = known_index({this, source.operands[1]});
  return constant ? std::pair(Value{this, source.operands[0]}, *constant) : std::pair(value, std::int64_t{0});
}

Value Builder::arithmetic(Code code, Value a, Value b) {
  const auto plain = [&](Code operation, Value x, Value y) { return pure(operation, x.type(), {x, y}); };
  if (a.type() != Type::Index) return plain(code, a, b);
  const auto joined = [&](Value varying, std::int64_t offset) {
    if (!varying) return index(offset);
    return offset == 0 ? varying : plain(Code::Add, varying, index(offset));
  };
  const auto [x, p] = split_offset(a);
  const auto [y, q] = split_offset(b);
  switch (code) {
    case Code::Add: return joined(x && y ? plain(code, x, y) : (x ? x : y), p + q);
    case Code::Sub:
      if (y && x.id == y.id) return index(p - q);
      return joined(y ? plain(code, x ? x : index(0), y) : x, p - q);
    case Code::Mul:
      if (y) break;
      if (!x || q == 0) return index(p * q);
      return joined(q == 1 ? x : plain(code, x, b), p * q);
    case Code::Min:
      if (!x && !y) return index(std::min(p, q));
      break;
    case Code::Div:
      if (!y && q == 1) return a;
      if (!x && !y) return index(p / q);
      break;
    default: break;
  }
  return plain(code, a, b);
}

Value Builder::variable(Value initial) {
  const Value slot = effect(Code::Variable, initial.type(), {});
  set(slot, initial);
  return slot;
}

void Builder::enclose(bool is_barrier, const Body& body) {
  scopes_.push_back({.is_barrier = is_barrier});
  body();
  const std::vector<int> inner = std::move(scopes_.back().body);
  scopes_.pop_back();
  scopes_.back().body.insert(scopes_.back().body.end(), inner.begin(), inner.end());
}

void Builder::loop(Value begin, Value end, std::int64_t step, const LoopBody& body) {
  const auto trip = known_index(end - begin);
  if (trip && *trip <= step) {
    if (*trip > 0) body(begin);
    return;
  }
  enclose(false, [&] {
    body(append({Code::Loop, Type::Index, {begin.id, end.id}, step}, scopes_.size() - 1));
    effect(Code::End, Type::None, {});
  });
}

void Builder::when_less(Value a, Value b, const Body& body) {
  if (const auto gap = known_index(b - a)) {
    if (*gap > 0) body();
    return;
  }
  region([&] {
    effect(Code::If, Type::None, {a, b});
    body();
    effect(Code::End, Type::None, {});
  });
}

void Builder::region(const Body& body) { enclose(true, body); }

void Builder::finish(Kernel& kernel) {
  // Folding offsets leaves values that nothing uses.
  std::vector<bool> used(instructions_.size());
  const std::vector<int>& order = scopes_[0].body;
  for (const int id : order | std::views::reverse) {
    Instruction& next = instructions_[id];
    if (!used[id] && next.type != Type::None && next.code != Code::Loop) continue;
    for (const int operand : next.operands) used[operand] = true;
    kernel.body.push_back(std::move(next));
  }
  std::ranges::reverse(kernel.body);
  kernel.id_count = static_cast<int>(instructions_.size());
}

}  // namespace famc::kernel

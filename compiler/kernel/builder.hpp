#pragma once

#include <functional>
#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include "compiler/kernel/ir.hpp"

namespace famc::kernel {

class Builder;

struct Value {
  Builder* builder = nullptr;
  int id = -1;

  Type type() const;
  explicit operator bool() const { return builder != nullptr; }
};

/// Writes one kernel. It shares equal values, lifts each out of the loops that it does not depend on, and
/// keeps the constant part of an offset outermost, so that a printer's output needs no optimiser.
class Builder {
 public:
  using Body = std::function<void()>;
  using LoopBody = std::function<void(Value)>;

  explicit Builder(int lanes) : lanes_(lanes), scopes_(1) {}

  int lanes() const { return lanes_; }
  const Instruction& instruction(Value value) const { return instructions_[value.id]; }

  /// How many scopes enclose the value.
  std::size_t depth(Value value) const { return depths_[value.id]; }

  Value index(std::int64_t value) { return pure(Code::Constant, Type::Index, {}, value); }
  Value integer(std::uint32_t value) { return pure(Code::Constant, Type::Int, {}, value); }
  Value number(double value);
  /// A constant of the same type as `like`.
  Value constant_like(Value like, double value);
  std::optional<std::int64_t> known_index(Value value) const;

  /// An instruction whose value depends on its operands alone. A load counts as one if nothing in the
  /// enclosing `region` writes what it reads before it is used.
  Value pure(Code code, Type type, const std::vector<Value>& operands, std::int64_t immediate = 0,
             int buffer = scratch_buffer);
  /// An instruction that stays where it is put.
  Value effect(Code code, Type type, const std::vector<Value>& operands, int buffer = scratch_buffer);
  Value arithmetic(Code code, Value a, Value b);

  Value variable(Value initial);
  Value get(Value variable) { return effect(Code::Get, variable.type(), {variable}); }
  void set(Value variable, Value value) { effect(Code::Set, Type::None, {variable, value}); }

  void loop(Value begin, Value end, std::int64_t step, const LoopBody& body);
  void loop(std::int64_t count, const LoopBody& body) { loop(index(0), index(count), 1, body); }
  /// Runs `body` if a < b.
  void when_less(Value a, Value b, const Body& body);
  /// Nothing that `body` makes is lifted out of it, or shared with what follows.
  void region(const Body& body);

  /// Fills in the kernel's body.
  void finish(Kernel& kernel);

 private:
  using Key = std::tuple<Code, Type, std::vector<int>, std::int64_t, int>;
  struct Scope {
    std::vector<int> body;
    std::map<Key, int> shared;
    bool is_barrier = true;
  };

  Value append(Instruction instruction, std::size_t depth);
  void enclose(bool is_barrier, const Body& body);
  std::pair<Value, std::int64_t> split_offset(Value value);

  int lanes_;
  std::vector<Instruction> instructions_;
  std::vector<std::size_t> depths_;
  std::vector<Scope> scopes_;
};

inline Type Value::type() const { return builder->instruction(*this).type; }

inline Value operator+(Value a, Value b) { return a.builder->arithmetic(Code::Add, a, b); }
inline Value operator-(Value a, Value b) { return a.builder->arithmetic(Code::Sub, a, b); }
inline Value operator*(Value a, Value b) { return a.builder->arithmetic(Code::Mul, a, b); }
inline Value operator/(Value a, Value b) { return a.builder->arithmetic(Code::Div, a, b); }
inline Value operator&(Value a, Value b) { return a.builder->arithmetic(Code::And, a, b); }
inline Value operator|(Value a, Value b) { return a.builder->arithmetic(Code::Or, a, b); }
inline Value operator^(Value a, Value b) { return a.builder->arithmetic(Code::Xor, a, b); }

template <class T>
concept Number = std::is_arithmetic_v<T>;
Value like(Value a, Number auto b) { return a.builder->constant_like(a, static_cast<double>(b)); }
Value operator+(Value a, Number auto b) { return a + like(a, b); }
Value operator-(Value a, Number auto b) { return a - like(a, b); }
Value operator*(Value a, Number auto b) { return a * like(a, b); }
Value operator/(Value a, Number auto b) { return a / like(a, b); }
Value operator&(Value a, Number auto b) { return a & like(a, b); }
Value operator-(Number auto a, Value b) { return like(b, a) - b; }
Value operator/(Number auto a, Value b) { return like(b, a) / b; }
inline Value operator<<(Value a, int bits) {
  return a.builder->arithmetic(Code::ShiftLeft, a, like(a, bits));
}
inline Value operator>>(Value a, int bits) {
  return a.builder->arithmetic(Code::ShiftRight, a, like(a, bits));
}

inline Value compare(Code code, Value a, Value b) { return a.builder->pure(code, Type::Mask, {a, b}); }
inline Value less(Value a, Value b) { return compare(Code::Less, a, b); }
inline Value select(Value mask, Value a, Value b) {
  return a.builder->pure(Code::Select, a.type(), {mask, a, b});
}
inline Value fma(Value a, Value b, Value c) { return a.builder->pure(Code::Fma, Type::Float, {a, b, c}); }
inline Value sqrt(Value x) { return x.builder->pure(Code::Sqrt, Type::Float, {x}); }
inline Value bits_of(Value x) { return x.builder->pure(Code::Reinterpret, Type::Int, {x}); }
inline Value from_bits(Value x) { return x.builder->pure(Code::Reinterpret, Type::Float, {x}); }
inline Value to_float(Value x) { return x.builder->pure(Code::ToFloat, Type::Float, {x}); }
inline Value splat(Value index) { return index.builder->pure(Code::Splat, Type::Int, {index}); }
/// first, first + 1, first + 2, ...
inline Value lane_indices(Value first) {
  return splat(first) + first.builder->pure(Code::Lanes, Type::Int, {});
}

}  // namespace famc::kernel

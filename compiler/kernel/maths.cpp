#include "compiler/kernel/maths.hpp"

#include <bit>
#include <cmath>
#include <limits>
#include <numbers>
#include <ranges>

#include "compiler/error.hpp"

namespace famc::kernel {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr std::uint32_t sign_bit = 0x80000000U;
/// Adding this rounds to a whole number, and leaves that number in the low bits.
constexpr double rounder = 12582912;

Value polynomial(Value x, std::initializer_list<double> coefficients) {
  Value total;
  for (const double c : coefficients | std::views::reverse) {
    total = total ? fma(total, x, like(x, c)) : like(x, c);
  }
  return total;
}

Value absolute(Value x) { return from_bits(bits_of(x) & (sign_bit - 1)); }
Value flip_sign(Value x, Value by_bit) { return from_bits(bits_of(x) ^ by_bit); }
Value is_negative(Value x) { return less(x, like(x, 0)); }
// Both keep a NaN in x.
Value at_least(Value x, Value low) { return select(less(x, low), low, x); }
Value at_most(Value x, Value high) { return select(less(high, x), high, x); }

/// For x up to 88.7. Relative error 1.1e-7 plus rounding; 0 below -87.7, and infinite above 88.4.
Value exp_of_bounded(Value x) {
  x = at_least(x, like(x, -88));
  const Value shifted = fma(x, like(x, std::numbers::log2e), like(x, rounder + 127));
  const Value n = shifted - (rounder + 127);
  const Value r = fma(n, like(x, 0.693359375 - std::numbers::ln2), fma(n, like(x, -0.693359375), x));
  return polynomial(r, {1, 1, 0.499992318, 0.166671145, 0.0418901163, 0.00831252697}) *
         from_bits(bits_of(shifted) << 23);
}

Value exp(Value x) { return exp_of_bounded(at_most(x, like(x, 88.7))); }

/// Relative error 1.2e-7 within 0.5 of zero, where the subtraction would cancel.
Value expm1(Value x) {
  const Value series =
      x * polynomial(x, {1, 0.500000056, 0.166661296, 0.0416649965, 0.0084026677, 0.00140089133});
  return select(less(absolute(x), like(x, 0.5)), series, exp(x) - 1);
}

Value with_log_limits(Value x, Value regular) {
  const Value edge = select(compare(Code::Equal, x, like(x, 0)), like(x, -infinity), like(x, NAN));
  return select(less(like(x, 0), x), select(less(x, like(x, infinity)), regular, x), edge);
}

Value log(Value x) { return with_log_limits(x, log_of_normal(x)); }

/// The second term restores what rounding 1 + x lost.
Value log1p(Value x) {
  const Value u = x + 1;
  return with_log_limits(u, log_of_normal(u) + (x - (u - 1)) / u);
}

/// exp(-|x|), which softplus and sigmoid of x and of -x all share.
Value decay(Value x) { return exp_of_bounded(from_bits(bits_of(x) | like(bits_of(x), sign_bit))); }

/// log(1 + exp(-|x|)). Relative error 3e-8 plus rounding.
Value log1p_decay(Value x) {
  const Value e = decay(x);
  return e * polynomial(e, {1, -0.49999689, 0.33322367, -0.248661644, 0.191904462, -0.138342501, 0.0801713928,
                            -0.0306680706, 0.0055167892});
}

/// x, or y if x is -y.
Value unsigned_source(Value x) {
  const Instruction& source = x.builder->instruction(x);
  if (source.code != Code::Mul) return x;
  const std::vector<int> operands = source.operands;
  return operands[0] == like(x, -1).id ? Value{x.builder, operands[1]} : x;
}

Value softplus(Value x) { return at_least(x, like(x, 0)) + log1p_decay(unsigned_source(x)); }

Value sigmoid(Value x) {
  const Value source = unsigned_source(x);
  const Value large = 1 / (decay(source) + 1);
  const Value small = decay(source) * large;
  return source.id == x.id ? select(is_negative(source), small, large)
                           : select(is_negative(source), large, small);
}

Value tanh(Value x) {
  const Value t = expm1(absolute(x) * -2);
  return flip_sign((0 - t) / (t + 2), bits_of(x) & sign_bit);
}

/// Subtracts a multiple of pi in three parts: absolute error 2e-7 for |x| up to 1e5.
Value sine_or_cosine(Value x, bool cosine) {
  const Value shifted = fma(x, like(x, std::numbers::inv_pi), like(x, rounder));
  const Value n = shifted - rounder;
  Value r = x;
  for (const double part :
       {3.140625, 9.67502593994140625e-4, std::numbers::pi - 3.140625 - 9.67502593994140625e-4}) {
    r = fma(n, like(x, -part), r);
  }
  return flip_sign(cosine ? cos_near_zero(r) : sin_near_zero(r), bits_of(shifted) << 31);
}

/// The tail is exp(-x^2 / 2) times t times this, with relative error 1.5e-7 while that is a float.
Value tail_polynomial(Value t) {
  return polynomial(t, {0.119629298, 0.120753968, 0.0999134093, 0.128561922, -0.0536842408, 0.20635419,
                        -0.157203495, 0.0356748758});
}

Value tail_variable(Value x) { return 1 / fma(absolute(x), like(x, 0.3), like(x, 1)); }

Value normal_tail(Value x) {
  return exp(like(x, -0.5) * (x * x)) * tail_variable(x) * tail_polynomial(tail_variable(x));
}

Value normal_cdf(Value x) { return select(is_negative(x), normal_tail(x), 1 - normal_tail(x)); }

Value log_normal_cdf(Value x) {
  const Value t = tail_variable(x);
  return select(is_negative(x), fma(x * -0.5, x, log(t * tail_polynomial(t))), log1p(0 - normal_tail(x)));
}

// The gamma functions move their argument up by this much, where Stirling's series is good to 4e-8.
constexpr int gamma_shift = 4;

Value lgamma_tail(Value inverse) {
  return inverse * polynomial(inverse * inverse, {1.0 / 12, -1.0 / 360, 1.0 / 1260});
}
Value digamma_tail(Value inverse) {
  return inverse * inverse * polynomial(inverse * inverse, {1.0 / 12, -1.0 / 120, 1.0 / 252});
}

Value lgamma(Value x) {
  const Value small = less(x, like(x, gamma_shift));
  const Value z = select(small, x + gamma_shift, x);
  const Value skipped = select(small, x * (x + 1) * (x + 2) * (x + 3), like(x, 1));
  const Value stirling =
      (z - 0.5) * log_of_normal(z) - z + 0.5 * std::log(2 * std::numbers::pi) + lgamma_tail(1 / z);
  return select(is_negative(x), like(x, NAN), stirling - log(skipped));
}

Value digamma(Value x) {
  const Value z = x + gamma_shift;
  Value total = log(z) - (1 / z) * 0.5 - digamma_tail(1 / z);
  for (int i = 0; i < gamma_shift; ++i) total = total - 1 / (x + i);
  return total;
}

/// Every term is proportional to b, so nothing cancels when a is huge, and b = 0 gives exactly 0.
Value log_rising(Value a, Value b) {
  const Value z = a + gamma_shift;
  const Value stirling = (z - 0.5) * log1p(b / z) + b * (log_of_normal(z + b) - 1) +
                         (lgamma_tail(1 / (z + b)) - lgamma_tail(1 / z));
  const auto log_of_ratios = [&](int i, int j) {
    const Value p = b / (a + i);
    const Value q = b / (a + j);
    return log1p(fma(p, q, p + q));
  };
  return select(compare(Code::Equal, b, like(b, 0)), b, stirling - log_of_ratios(0, 3) - log_of_ratios(1, 2));
}

Value digamma_rising(Value a, Value b) {
  const Value low = 1 / (a + gamma_shift);
  const Value high = 1 / (a + gamma_shift + b);
  Value steps = low * high * 0.5;
  for (int i = 0; i < gamma_shift; ++i) steps = steps + 1 / ((a + i) * (a + i + b));
  return select(compare(Code::Equal, b, like(b, 0)), b,
                log1p(b * low) + b * steps + (digamma_tail(low) - digamma_tail(high)));
}

Value power(Value x, double exponent) {
  if (exponent < 0) return power(1 / x, -exponent);
  if (exponent == 1) return x;
  if (exponent == 0.5) return sqrt(x);
  if (2 * exponent != std::floor(2 * exponent)) return exp(log(x) * exponent);
  if (exponent != std::floor(exponent)) return power(x, exponent - 0.5) * sqrt(x);
  return std::fmod(exponent, 2) == 0 ? power(x * x, exponent / 2) : power(x, exponent - 1) * x;
}

Value indicator(Value mask) { return select(mask, mask.builder->number(1), mask.builder->number(0)); }

Value truth(Node condition, Value value) {
  const Instruction& source = value.builder->instruction(value);
  const bool compared =
      condition->op >= Op::Less && condition->op <= Op::NotEqual && source.code == Code::Select;
  return compared ? Value{value.builder, source.operands[0]} : compare(Code::NotEqual, value, like(value, 0));
}

}  // namespace

/// x = 2^e (1 + f) with 1 + f within a factor sqrt(2) of 1. Relative error 1.9e-7.
Value log_of_normal(Value x) {
  const Value exponent = (bits_of(x) - std::bit_cast<std::uint32_t>(std::numbers::sqrt2_v<float> / 2)) >> 23;
  const Value f = from_bits(bits_of(x) - (exponent << 23)) - 1;
  const Value series = polynomial(
      f, {1, -0.500002878, 0.33335091, -0.249733843, 0.198939984, -0.172015781, 0.16278967, -0.103478939});
  return fma(to_float(exponent), like(x, std::numbers::ln2), f * series);
}

/// Relative error 5e-9 plus rounding.
Value sin_near_zero(Value x) {
  return x * polynomial(x * x, {1, -0.166666602, 0.00833308084, -0.000198105172, 2.60750262e-06});
}

/// Absolute error 6e-8 plus rounding.
Value cos_near_zero(Value x) {
  return polynomial(x * x, {1, -0.499999296, 0.0416639096, -0.00138552784, 2.3178806e-05});
}

Value lower_elementwise(Node node, const std::vector<Value>& operands) {
  const Value a = operands[0];
  const Value b = operands.size() > 1 ? operands[1] : Value();
  switch (node->op) {
    case Op::Add: return a + b;
    case Op::Mul: return a * b;
    case Op::Pow: return power(a, node->value);
    case Op::Min: return at_most(a, b);
    case Op::Max: return at_least(a, b);
    case Op::Less: return indicator(less(a, b));
    case Op::LessEqual: return indicator(compare(Code::LessEqual, a, b));
    case Op::Equal: return indicator(compare(Code::Equal, a, b));
    case Op::NotEqual: return indicator(compare(Code::NotEqual, a, b));
    case Op::Where: return select(truth(node[0], a), b, operands[2]);
    case Op::Exp: return exp(a);
    case Op::Expm1: return expm1(a);
    case Op::Log: return log(a);
    case Op::Log1p: return log1p(a);
    case Op::Abs: return absolute(a);
    case Op::Sin: return sine_or_cosine(a, false);
    case Op::Cos: return sine_or_cosine(a, true);
    case Op::Tanh: return tanh(a);
    case Op::Sigmoid: return sigmoid(a);
    case Op::Logit: return log(a) - log1p(0 - a);
    case Op::Softplus: return softplus(a);
    case Op::LogAddExp:
      return at_least(a, b) + log1p_decay(select(compare(Code::Equal, a, b), like(a, 0), a - b));
    case Op::NormalCdf: return normal_cdf(a);
    case Op::LogNormalCdf: return log_normal_cdf(a);
    case Op::Lgamma: return lgamma(a);
    case Op::Digamma: return digamma(a);
    case Op::LogRising: return log_rising(a, b);
    case Op::DigammaRising: return digamma_rising(a, b);
    default: throw InternalError("not an elementwise operation");
  }
}

}  // namespace famc::kernel

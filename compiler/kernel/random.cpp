#include "compiler/kernel/random.hpp"

#include <numbers>

#include "compiler/kernel/maths.hpp"

namespace famc::kernel {

std::array<Value, 4> philox(const std::array<Value, 4>& counter, Value seed) {
  Builder& builder = *seed.builder;
  std::array<Value, 4> words;
  for (std::size_t i = 0; i < words.size(); ++i) words[i] = builder.variable(counter[i]);
  const Value first = builder.integer(0xD2511F53);
  const Value second = builder.integer(0xCD9E8D57);
  // A loop is a tenth of the code to compile.
  builder.loop(10, [&](Value round) {
    std::array<Value, 4> old;
    for (std::size_t i = 0; i < words.size(); ++i) old[i] = builder.get(words[i]);
    builder.set(words[0], builder.arithmetic(Code::MulHigh, old[2], second) ^ old[1] ^
                              splat(seed + round * 0x9E3779B9));
    builder.set(words[1], old[2] * second);
    builder.set(words[2], builder.arithmetic(Code::MulHigh, old[0], first) ^ old[3] ^
                              splat((seed >> 32) + round * 0xBB67AE85));
    builder.set(words[3], old[0] * first);
  });
  for (Value& word : words) word = builder.get(word);
  return words;
}

std::array<Value, 4> normal_draws(const std::array<Value, 4>& counter, Value seed) {
  const std::array<Value, 4> words = philox(counter, seed);
  std::array<Value, 4> draws;
  for (std::size_t i = 0; i < words.size(); i += 2) {
    // 31 bits give the radius. The angle covers half a turn, and the remaining bit picks which half.
    const Value uniform = (to_float(words[i] & 0x7FFFFFFF) + 0.5) * 0x1p-31;
    const Value radius = from_bits(bits_of(sqrt(log_of_normal(uniform) * -2)) ^ (words[i] & 0x80000000));
    const Value angle = to_float(words[i + 1]) * (std::numbers::pi * 0x1p-32);
    draws[i] = radius * cos_near_zero(angle);
    draws[i + 1] = radius * sin_near_zero(angle);
  }
  return draws;
}

}  // namespace famc::kernel

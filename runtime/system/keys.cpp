#include "runtime/system/keys.hpp"

#include <llvm/Support/xxhash.h>
#include <numbers>
#include <unordered_map>

namespace famc {

std::uint64_t mix_keys(std::uint64_t a, std::uint64_t b) {
  // The output function of SplitMix64.
  std::uint64_t x = (a * 0x9e3779b97f4a7c15U) + b + 1;
  x = (x ^ (x >> 30U)) * 0xbf58476d1ce4e5b9U;
  x = (x ^ (x >> 27U)) * 0x94d049bb133111ebU;
  return x ^ (x >> 31U);
}

std::uint64_t hash_bytes(std::span<const std::byte> bytes) {
  return llvm::xxh3_64bits({reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size()});
}

std::vector<std::uint64_t> label_keys(const std::vector<std::string>& labels, std::int64_t size) {
  std::vector<std::uint64_t> keys(size);
  std::unordered_map<std::uint64_t, std::uint64_t> repeats(size);
  for (std::int64_t at = 0; at < size; ++at) {
    const std::uint64_t key = at < std::ssize(labels) ? hash_of(labels[at]) : 0;
    keys[at] = mix_keys(key, repeats[key]++);
  }
  return keys;
}

float draw_for(std::uint64_t key) {
  return ((static_cast<float>(key >> 40U) * 0x1p-23F) - 1) * std::numbers::sqrt3_v<float>;
}

}  // namespace famc

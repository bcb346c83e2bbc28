#pragma once

// Random numbers that belong to labels rather than positions, so that shuffling a file changes no start.

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace famc {

/// A well-scrambled key made of two others.
std::uint64_t mix_keys(std::uint64_t a, std::uint64_t b);

/// XXH3, so that a seed means the same under any standard library.
std::uint64_t hash_bytes(std::span<const std::byte> bytes);

template <class Values>
std::uint64_t hash_of(const Values& values) {
  return hash_bytes(std::as_bytes(std::span(values)));
}

/// A key for each of `size` positions, from its label and how often that came before. Labels may be absent.
std::vector<std::uint64_t> label_keys(const std::vector<std::string>& labels, std::int64_t size);

/// The draw that belongs to a mixed key: uniform, with mean 0 and variance 1.
float draw_for(std::uint64_t key);

}  // namespace famc

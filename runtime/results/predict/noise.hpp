#pragma once

// The noise in a distribution's draw.

#include <cmath>
#include <functional>
#include <random>

#include "compiler/model/generative.hpp"

namespace famc {

/// NaN if the arguments are out of range.
template <class Engine>
double draw_noise(Noise::Kind kind, double a, double b, Engine& engine) {
  using Kind = Noise::Kind;
  constexpr double largest_count = 1e15;
  switch (kind) {
    case Kind::Uniform: return (static_cast<double>(engine() >> 12U) + 0.5) * 0x1p-52;
    case Kind::Normal: return std::normal_distribution()(engine);
    case Kind::Gamma: return a > 0 && std::isfinite(a) ? std::gamma_distribution(a)(engine) : NAN;
    case Kind::Poisson:
      if (!(a >= 0 && a < largest_count)) return NAN;
      return a == 0 ? 0 : static_cast<double>(std::poisson_distribution<std::int64_t>(a)(engine));
    case Kind::Binomial:
      if (!(a >= 0 && a < largest_count && a == std::floor(a) && b >= 0 && b <= 1)) return NAN;
      return static_cast<double>(std::binomial_distribution(static_cast<std::int64_t>(a), b)(engine));
  }
  return NAN;
}

/// All that `root` depends on, the arguments of its noise included, operands first.
std::vector<Node> nodes_of_draw(const Generative& generative, Node root);

inline bool reads(Node node, Node leaf) { return leaf && std::ranges::count(reachable({node}), leaf) > 0; }

/// A draw whose entries depend on each other. If it reads its own earlier entries, by the leaf `past`, it is
/// repeated with the same noise until they settle. `value_of` gives the parts that hold no noise.
std::vector<float> draw_jointly(const Generative& generative, Node root, const std::vector<Axis>& axes,
                                Node past, std::uint64_t key,
                                const std::function<std::vector<float>(Node)>& value_of);

}  // namespace famc

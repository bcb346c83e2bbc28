#pragma once

// What the writer and the reader of a saved fit must agree on.

#include <cstddef>
#include <string>
#include <vector>

#include "compiler/graph/graph.hpp"

namespace famc {

/// HDF5 takes a slash in a name as the start of a subgroup.
inline std::string link_name(const std::string& name) {
  std::string link;
  for (const char c : name) link += c == '/' ? "%2F" : c == '%' ? "%25" : std::string(1, c);
  return link;
}

inline std::vector<std::size_t> shape_of(const Graph& graph, const std::vector<Axis>& axes) {
  std::vector<std::size_t> shape;
  shape.reserve(axes.size());
  for (const Axis axis : axes) shape.push_back(graph.size(axis));
  return shape;
}

/// Calls `visit(name, field)` for each field of a FitOptions.
template <class Options, class Visit>
void for_each_option(Options& options, Visit visit) {
  visit("seed", options.seed);
  visit("steps", options.steps);
  visit("max_steps", options.max_steps);
  visit("starts", options.starts);
  visit("rate", options.rate);
  visit("beta1", options.beta1);
  visit("beta2", options.beta2);
  visit("clip", options.clip);
  visit("kl_weight", options.kl_weight);
  visit("batch", options.batch);
}

/// Calls `visit(name, field)` for each number that describes how a Fit ended.
template <class Result, class Visit>
void for_each_figure(Result& fit, Visit visit) {
  visit("steps", fit.steps);
  visit("elbo", fit.elbo);
  visit("elbo_se", fit.elbo_se);
  visit("compile_seconds", fit.compile_seconds);
  visit("start_seconds", fit.start_seconds);
  visit("optimise_seconds", fit.optimise_seconds);
  visit("elbo_seconds", fit.elbo_seconds);
}

}  // namespace famc

#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "compiler/model/model.hpp"
#include "runtime/data/dataset.hpp"
#include "runtime/engine/device/posterior.hpp"

namespace famc {

enum class Statistic : std::uint8_t { Mean, Sd };

struct Response;

struct Request {
  Node value;              ///< any expression of the model's data and latents
  std::vector<Axis> axes;  ///< the order of the result; it covers the value's axes
  Statistic statistic = Statistic::Mean;
  /// Without it, an sd is that under the guides alone. Requests that are made together have the same one.
  std::shared_ptr<const Response> response = {};
};

/// Posterior summaries, row-major: in closed form where there is one, else by quadrature, else from
/// seeded draws. One call compiles one program, so ask for everything together.
std::vector<std::vector<float>> summarise(Model& model, const Dataset& data, const Posterior& posterior,
                                          const std::vector<Request>& requests);

/// Takes one run of samples: the first one's position, and each request's summaries of the run.
using RowsSink = std::function<void(std::int64_t first, std::vector<std::vector<float>>& summaries)>;

/// The same summaries, handed over a run of samples at a time and in order, so that they need not fit in
/// memory. There is a single run unless every request's first axis is the sample axis.
void summarise_by_rows(Model& model, const Dataset& data, const Posterior& posterior,
                       const std::vector<Request>& requests, const RowsSink& sink);

}  // namespace famc

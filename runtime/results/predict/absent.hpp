#pragma once

// A view's loadings are fitted to factors that have seen the view, so they expect too much of the factors of
// a sample that lacks it. Such samples are predicted by a second fit of the view, to factors that have not.

#include <optional>

#include "runtime/data/dataset.hpp"
#include "runtime/engine/device/posterior.hpp"

namespace famc {

/// Makes the mean and the variance of the observation follow that second fit for the samples that lack it,
/// and returns the posterior with the variables that this adds. Nothing if none lack it, no other data
/// tell of them, or its values are not real numbers.
std::optional<Posterior> calibrate_absent_samples(Model& model, const Dataset& data, std::size_t observation,
                                                  const Posterior& posterior);

}  // namespace famc

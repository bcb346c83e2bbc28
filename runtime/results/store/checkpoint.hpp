#pragma once
// One fit of a search as it stands. The file holds neither the model nor the data, which its name stands for.

#include <filesystem>

#include "runtime/infer/fit.hpp"

namespace famc {

struct Checkpoint {
  std::optional<Fit> running;  ///< absent before the fit and after it
  std::optional<Fit> best;     ///< by the criterion of early stopping; afterwards, the result
  double criterion = 0;
  bool is_early = false;        ///< the best is not the end that the optimiser came to
  std::int64_t reviewed = 0;    ///< the last step that the optimiser has reported
  std::int64_t next_check = 0;  ///< the step from which the criterion is taken again
  double seconds = 0;
};

/// Calls `visit(name, field)` for each of a checkpoint's numbers.
template <class State, class Visit>
void for_each_number(State& state, Visit visit) {
  visit("criterion", state.criterion);
  visit("is_early", state.is_early);
  visit("reviewed", state.reviewed);
  visit("next_check", state.next_check);
  visit("seconds", state.seconds);
}

void write_checkpoint(const std::filesystem::path& path, const Model& model, const Checkpoint& state);
/// That of a fit which has not begun, if the file is absent or damaged.
Checkpoint read_checkpoint(const std::filesystem::path& path, const Model& model);

}  // namespace famc

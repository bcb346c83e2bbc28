#include "runtime/system/context.hpp"

#include <omp.h>

#include <utility>

#include "runtime/system/team.hpp"

namespace famc {

namespace {

thread_local const Context* current = nullptr;

}  // namespace

InContext::InContext(Context context)
    : context_(std::move(context)),
      outer_(std::exchange(current, &context_)),
      outer_threads_(omp_get_max_threads()) {
  // OpenMP's own count follows the affinity mask and OMP_NUM_THREADS, but not a container's quota, or ranks
  // that share their cores.
  if (context_.threads == 0)
    context_.threads =
        std::clamp(usable_cores() / (context_.has_ranks ? team::on_this_machine() : 1), 1, outer_threads_);
  omp_set_num_threads(context_.threads);
}

InContext::~InContext() {
  current = outer_;
  omp_set_num_threads(outer_threads_);
}

const Context& context() {
  static const Context plain;
  return current != nullptr ? *current : plain;
}

void notify(const std::string& text) {
  if (context().notice && !text.empty() && team::leads()) context().notice(text);
}

void report_progress(const Progress& progress) {
  if (context().progress && team::leads()) context().progress(progress);
}

}  // namespace famc

#include "runtime/svi/fit.hpp"

#include <fmt/format.h>

#include <chrono>
#include <cmath>
#include <memory>

#include "runtime/svi/starts.hpp"
#include "runtime/svi/trainer.hpp"

namespace famc {
double X(const char* name, double fallback);
namespace {

/// In nats for each observed entry: beyond this, rounding in an expanded square exceeds a thousandth of one.
constexpr double most_cancelled = 3000;
constexpr double most_setbacks = 8;

class Stopwatch {
 public:
  explicit Stopwatch(double& seconds) : seconds_(seconds) {}
  ~Stopwatch() {
    seconds_ += std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }
  Stopwatch(const Stopwatch&) = delete;
  Stopwatch& operator=(const Stopwatch&) = delete;

 private:
  double& seconds_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

struct Progress {
  double attempt = 0;
  double taken = 0;
  double age = 0;
  double cuts = 0;
  double setbacks = 0;
  double objective = 0;
  double best_attempt = 0;
  double best_objective = -INFINITY;
  double direct = 0;
};

}  // namespace

Fit fit(Model& model, const Dataset& data, const FitOptions& options, const FitHooks&, const Fit*) {
  Fit result;
  std::unique_ptr<Trainer> trainer;
  {
    const Stopwatch watch(result.compile_seconds);
    trainer = std::make_unique<Trainer>(model, data, options, true);
  }
  double latents = 0, entries = 0;
  for (const Variable& variable : model.variables) latents += model.graph->volume(Axes(variable.axes));
  for (const Observation& observation : model.observations)
    entries += model.graph->volume(Axes(observation.axes));
  const double cost = trainer->plan().step_cost.time;
  const int window =
      static_cast<int>(X("X_W", 10) * std::clamp(std::sqrt(X("X_PAT", 1e6) / cost), 1.0, 30.0));
  Start start;
  {
    const Stopwatch watch(result.start_seconds);
    start = make_start(model, data, options.seed, (int)X("X_ATT", 0));
    trainer->start_from(start.posterior);
  }
  std::vector<float> held(start.informed.begin(), start.informed.end());
  Progress p;
  {
    const Stopwatch watch(result.optimise_seconds);
    p.objective = trainer->measure().value;
    result.status = Status::MaxSteps;
    const double CUT = X("X_CUT", 0.4), CUTS = X("X_CUTS", 4), HOLD = X("X_HOLD", 5), TOL = X("X_TOL", 5e-4);
    while (result.steps < options.steps.value_or(options.max_steps)) {
      const double rate = std::pow(CUT, std::min(p.cuts, CUTS)) * std::pow(0.5, p.setbacks);
      trainer->step(result.steps++, rate, static_cast<std::int64_t>(++p.age),
                    p.taken++ < HOLD ? held : std::vector<float>());
      if (result.steps % window != 0) continue;
      const Measurement now = trainer->measure();
      if (X("X_LOG", 0) > 0)
        fmt::print(stderr, "{} {:.3f} rate {:.3f} cancelled {:.1f} {}\n", result.steps, now.value, rate,
                   now.cancelled / entries, now.failure);
      if (!now.failure.empty()) {
        trainer->undo();
        p.age = 0;
        if (++p.setbacks > most_setbacks) {
          result.status = Status::Diverged;
          result.failure = now.failure;
          break;
        }
        continue;
      }
      (void)most_cancelled;
      trainer->remember();
      result.trace.push_back({result.steps, now.value, rate});
      if (now.value - p.objective < TOL * latents) ++p.cuts;
      p.objective = now.value;
      if (p.cuts >= CUTS && !options.steps) {
        result.status = Status::Converged;
        break;
      }
    }
  }
  const Stopwatch watch(result.elbo_seconds);
  std::tie(result.elbo, result.elbo_se) = trainer->elbo();
  result.posterior = trainer->posterior();
  return result;
}

std::int64_t estimate_memory(Model& model, const Dataset& data, const FitOptions& options) {
  const TrainingPlan plan(model, data, options);
  return Device::bytes_needed(*model.graph, plan.programs);
}

}  // namespace famc

#include "runtime/infer/hessian.hpp"

#include "compiler/structure/structure.hpp"
#include "runtime/system/context.hpp"

namespace famc {
namespace {

/// In multiply-adds: what the host spends on each entry of a vector in one product, and on starting it.
constexpr double entry_cost = 300;
constexpr double least_cost = 4e6;

Eigen::ArrayXf array_of(const std::vector<float>& entries) {
  return Eigen::ArrayXf::Map(entries.data(), std::ssize(entries));
}

}  // namespace

Hessian::Hessian(Model& model, const Dataset& data, const FitOptions& options, const Posterior& posterior,
                 const std::vector<bool>& is_free, bool may_expand_squares)
    : objective_(model, data,
                 {options, [&](Plan& plan) { curvature_ = Curvature(plan, options.kl_weight, true); },
                  may_expand_squares, /*requires_memory=*/false}) {
  objective_.move_to(posterior);
  curvature_.confine(objective_, is_free);
  const std::map<std::size_t, Node>& log_units = objective_.plan().log_units;
  if (!log_units.empty()) curvature_.measure_units(objective_, 0, true);
  for (const Curvature::Entry& part : curvature_.entries) {
    if (!is_free[part.variable]) continue;
    if (log_units.contains(part.variable))
      point_units[entries.size()] =
          first_unit * array_of(objective_.device().download(log_units.at(part.variable))).exp();
    parts_.push_back(&part);
    entries.push_back({static_cast<std::int64_t>(part.variable), part.part, size_,
                       std::ssize(posterior[part.variable][part.part])});
    size_ += entries.back().count;
  }
  if (std::ranges::count(is_free, false) > 0) return;
  std::set<std::pair<int, Axis>> held;
  for (const FactorSet& set : find_factor_sets(model)) {
    const auto scores = std::ranges::find_if(set.scores.variables, [&](int index) {
      const Variable& variable = model.variables[index];
      return variable.support == Support::Real && variable.base->axes.covers({set.factor, set.scores.axis});
    });
    if (set.labelled || scores == set.scores.variables.end() || set.views[0].loadings.variables.empty() ||
        !set.views[0].further.empty() || !held.emplace(*scores, set.factor).second)
      continue;
    hold_orientation(std::ranges::find(entries, *scores, &Response::Entry::variable) - entries.begin(),
                     set.factor, posterior[*scores]);
  }
}

void Hessian::hold_orientation(std::size_t entry, Axis factor, const GuideValues& guide) {
  const Graph& graph = *objective_.whole.graph;
  const Variable& variable = objective_.whole.variables[entries[entry].variable];
  const Eigen::Index factors = graph.size(factor);
  const auto step = static_cast<Eigen::Index>(
      graph.volume(Axes(std::vector(std::ranges::find(variable.axes, factor) + 1, variable.axes.end()))));
  const Eigen::ArrayXf units = variable.guide == Guide::Point
                                   ? point_units.at(entry)
                                   : Eigen::ArrayXf(array_of(guide[LogScale]).exp());
  Orientation& held = orientations_.emplace_back();
  held.is_point = variable.guide == Guide::Point;
  held.places.resize(entries[entry].count / factors, factors);
  held.scores.resizeLike(held.places);
  held.units.resizeLike(held.places);
  for (Eigen::Index k = 0; k < factors; ++k) {
    for (Eigen::Index row = 0; row < held.places.rows(); ++row) {
      const Eigen::Index at = (((row / step * factors) + k) * step) + (row % step);
      const float open = variable.gate ? 1 / (1 + std::exp(-guide[GateLogit][at])) : 1;
      held.places(row, k) = entries[entry].start + at;
      held.scores(row, k) = open * guide[Location][at];
      held.units(row, k) = std::sqrt(open) * units[at];
    }
  }
  if (variable.joint == factor) held.mixing = Eigen::MatrixXf::Map(guide[Mixing].data(), factors, factors);
  // The variance of each constraint under the guides, so that the penalty's curvature is 1 too.
  Eigen::ArrayXXf variance =
      Eigen::MatrixXf(held.scores.cwiseAbs2()).transpose() * Eigen::MatrixXf(held.units.square());
  if (!held.is_point) variance += variance.transpose().eval();
  held.stiffness = (variance > 1e-30F).select(variance.inverse(), 0);
}

void Hessian::add_penalty(const Orientation& held, const Eigen::VectorXf& vector, Eigen::VectorXf& product) {
  Eigen::MatrixXf change = held.units;
  for (Eigen::Index i = 0; i < change.size(); ++i) change(i) *= vector[held.places(i)];
  // The mixing is row-major, and so stands here transposed.
  if (held.mixing.size() > 0) change = change * held.mixing;
  Eigen::MatrixXf turn = held.scores.transpose() * change;
  if (!held.is_point) turn -= turn.transpose().eval();
  turn.array() *= held.stiffness;
  if (held.mixing.size() > 0) turn = turn * Eigen::MatrixXf(held.mixing.transpose());
  change = held.scores * turn;
  for (Eigen::Index i = 0; i < change.size(); ++i) product[held.places(i)] += held.units(i) * change(i);
}

Eigen::VectorXf Hessian::operator()(const Eigen::VectorXf& vector) {
  throw_if_cancelled();
  for (std::size_t i = 0; i < entries.size(); ++i)
    objective_.device().upload(parts_[i]->vectors[Curvature::Residual],
                               std::span(vector.data() + entries[i].start, entries[i].count));
  curvature_.multiply(objective_, 0);
  Eigen::VectorXf product(size_);
  for (std::size_t i = 0; i < entries.size(); ++i)
    std::ranges::copy(objective_.device().download(parts_[i]->vectors[Curvature::Product]),
                      product.data() + entries[i].start);
  for (const Orientation& held : orientations_) add_penalty(held, vector, product);
  return product;
}

double Hessian::cost() const {
  return objective_.plan().step_cost.time + (entry_cost * static_cast<double>(size_)) + least_cost;
}

}  // namespace famc

#include "runtime/engine/objective/curvature.hpp"

#include <numeric>

#include "compiler/graph/differentiate.hpp"
#include "runtime/system/team.hpp"

namespace famc {

namespace {

/// A quadratic says little of a log or a logit this far off, so no move goes further.
constexpr double longest_log_move = 2;

/// The units of point estimates follow each probe less than the last.
constexpr int unit_probes = 8;

}  // namespace

Curvature::Curvature(Plan& plan, double kl_weight, bool only_multiplies) {
  Graph& graph = *plan.model.graph;
  for (Node& setting : settings_) setting = plan.add_setting("krylov");
  const auto times = [&](int setting, Node vector) {
    return where(non_zero(settings_[setting]), settings_[setting] * vector, 0);
  };
  std::array<Outputs, 4> lists;
  std::map<Node, Node> remembered;
  for (std::size_t i = 0; i < plan.parameters.size(); ++i)
    remembered[plan.parameters[i]] = plan.remembered[i];

  std::vector<Node> masks;
  std::vector<Node> units;
  std::vector<Node> gradients;
  std::map<Node, Node> directions;
  for (std::size_t i = 0; i < plan.model.variables.size(); ++i) {
    free_.push_back(plan.add_setting("free"));
    for (const Part part : parts_of(plan.model.variables[i])) {
      const Node leaf = plan.guides[i][part];
      if (part == Mixing || (part != Location && plan.gradients.at(leaf)->has(Role::Noise))) continue;
      auto& vectors = entries.emplace_back(i, part).vectors;
      for (Node& vector : vectors) vector = plan.add_scratch(leaf, "krylov");
      // An entry at the end of its range has a slope that it cannot follow.
      const auto [least, most] = range_of(plan.model.variables[i], part);
      const Node is_inside = std::isinf(least)
                                 ? graph.constant(1)
                                 : less(graph.constant(least), leaf) * less(leaf, graph.constant(most));
      masks.push_back(free_[i] * plan.kept(i) * is_inside);
      const Node unit = plan.log_units.contains(i) ? plan.spread(i) : plan.guides.unit(i, part);
      units.push_back(masks.back() * unit / std::sqrt(kl_weight > 0 ? kl_weight : 1));
      gradients.push_back(plan.guides.unmixed(i, part, plan.gradients.at(leaf)));
      directions[leaf] =
          plan.guides.mixed(i, part, units.back() * (vectors[Residual] + times(0, vectors[Direction])));
    }
  }
  const std::vector<Node> changes = tangents(at_centres(gradients), directions);

  const std::size_t count = plan.model.variables.size();
  std::array<std::vector<Node>, 4> totals;
  totals[Gradient] = totals[Multiply] = std::vector(count, graph.constant(0));
  totals[Vectors] = std::vector(2 * count, graph.constant(0));
  for (std::size_t e = 0; e < entries.size(); ++e) {
    const auto& [i, part, vectors] = entries[e];
    const auto [residual, direction, product, solution] = vectors;
    const Variable& variable = plan.model.variables[i];
    const Node leaf = plan.guides[i][part];
    const auto add = [&](Node& total, Node terms) {
      total = total + sum(leaf->axes, plan.is_local(leaf) ? plan.weights * terms : terms);
    };

    lists[Gradient].push_back({residual, times(0, residual) + settings_[1] * (units[e] * gradients[e])});
    add(totals[Gradient][i], units[e] * gradients[e] * solution);

    const Node turned = residual + times(0, direction);
    Node bent = -units[e] * changes[e];
    if (only_multiplies) bent = bent + (1 - masks[e]) * turned;
    // On a log scale, a wide guide reaches walls that its centre does not feel. They make the diagonal 1.
    if (gradients[e]->has(Role::Noise) && variable.support != Support::Real)
      bent = bent + masks[e] * turned / (1 + pow(plan.spread(i), -2));
    lists[Multiply].insert(lists[Multiply].end(), {{direction, turned}, {product, bent}});
    add(totals[Multiply][i], turned * bent);

    const Node further = times(0, solution) + times(1, direction);
    Node left = times(2, residual) - times(3, product);
    if (variable.guide == Guide::Point) {
      const Node noise = graph.add_tensor({"signs", Role::Noise, variable.axes, static_cast<int>(2 * i)});
      left = left + settings_[4] * free_[i] * (2 * less(noise, graph.constant(0)) - 1);
      const Node scale = plan.log_units.at(i);
      const Node change = min(-0.5 * log(abs(product) + 1e-30), 1.0) * (free_[i] * non_zero(product));
      lists[Vectors].push_back(
          {scale, min(scale + times(5, change), variable.support == Support::Real ? 30 : 3)});
    }
    lists[Vectors].insert(lists[Vectors].end(), {{solution, further}, {residual, left}});
    add(totals[Vectors][i], pow(further, 2));
    add(totals[Vectors][count + i], pow(left, 2));

    Node shift = times(0, substitute(plan.guides.mixed(i, part, units[e] * solution), remembered));
    if (part != Location || variable.support != Support::Real)
      shift = min(max(shift, -longest_log_move), longest_log_move);
    lists[Move].push_back({leaf, within_range(variable, part, remembered.at(leaf) + shift)});
  }
  first_list_ = plan.lists.size();
  for (std::size_t list = 0; list < (only_multiplies ? std::size_t{Gradient} : lists.size()); ++list) {
    for (const Node total : totals[list])
      lists[list].push_back({sums_[list].emplace_back(graph.add_tensor({"sum"})), total});
    const double runs = only_multiplies && list == Multiply ? typical_steps : list < Gradient ? 20 : 4;
    plan.add({only_multiplies && list == Vectors && plan.log_units.empty() ? Outputs() : lists[list], runs});
  }
}

Curvature::Figures Curvature::run(Objective& objective, List list, std::int64_t draw,
                                  std::initializer_list<double> settings) const {
  for (const Node* leaf = settings_.data(); const double value : settings)
    objective.device().set(*leaf++, value);
  objective.run(first_list_ + list, draw);
  std::vector<float> sums = objective.device().scalars(sums_[list]);
  // Every rank must come to the same decisions.
  team::share(sums);
  return {sums.begin(), sums.end()};
}

void Curvature::confine(Objective& objective, const std::vector<bool>& is_free) const {
  for (std::size_t i = 0; i < free_.size(); ++i) objective.device().set(free_[i], is_free[i] ? 1 : 0);
}

Curvature::Figures Curvature::add_gradient(Objective& objective, std::int64_t draw, double keep,
                                           double share) const {
  return run(objective, Gradient, draw, {keep, share});
}

double Curvature::multiply(Objective& objective, double momentum) const {
  const Figures parts = run(objective, Multiply, 0, {momentum});
  return std::accumulate(parts.begin(), parts.end(), 0.0);
}

Curvature::Squares Curvature::advance(Objective& objective, const Advance& a) const {
  const Figures sums = run(objective, Vectors, a.draw,
                           {a.keep_solution, a.along, a.keep_residual, a.against, a.signs, a.rescale});
  const auto middle = sums.begin() + std::ssize(free_);
  return {std::accumulate(middle, sums.end(), 0.0), {sums.begin(), middle}};
}

/// A row of the Hessian times random signs has about the row's length, which the units should make 1.
int Curvature::measure_units(Objective& objective, std::int64_t draw, bool is_first) const {
  advance(objective, {.keep_solution = 0, .keep_residual = 0, .signs = 1, .draw = draw});
  const int first = is_first ? 1 : unit_probes;
  int probe = first;
  for (; probe <= unit_probes && std::isfinite(multiply(objective, 0)); ++probe)
    advance(objective,
            {.keep_residual = 0, .signs = 1, .rescale = 1 / std::sqrt(probe), .draw = draw + (2 * probe)});
  return probe - first;
}

void Curvature::move(Objective& objective, double length) const { run(objective, Move, 0, {length}); }

}  // namespace famc

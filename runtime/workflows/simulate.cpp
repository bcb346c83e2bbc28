// From sizes in place of data to a problem that can be drawn from.

#include <fmt/format.h>

#include <algorithm>

#include "compiler/error.hpp"
#include "runtime/data/binding/bind.hpp"
#include "runtime/data/fields.hpp"
#include "runtime/engine/objective/objective.hpp"
#include "runtime/results/predict/simulate.hpp"
#include "runtime/system/memory.hpp"
#include "runtime/workflows/famc.hpp"

namespace famc {

namespace {

constexpr double largest_size = 1e8;

std::string short_name(const std::string& name) { return name.substr(name.rfind('.') + 1); }

/// With no matrices to name the instances, the dotted names of the sizes and inputs do.
ResolvedNames names_for(const Outline& shape, const Inputs& inputs, const Settings& sizes) {
  ResolvedNames names;
  for (const Outline::Block& block : shape.blocks) names.instances[block.name];
  for (const auto* pairs : {&sizes, &inputs.bindings}) {
    for (const auto& [name, value] : *pairs) {
      const std::string instance = name.substr(0, name.find('.'));
      if (instance == name || shape.blocks.size() != 1) continue;
      if (instance.empty() || instance.find('/') != std::string::npos)
        throw UserError(
            fmt::format("'{}' cannot name a {}, as it names files too", instance, shape.blocks[0].name));
      std::vector<std::string>& known = names.instances.begin()->second;
      if (std::ranges::count(known, instance) == 0) known.push_back(instance);
    }
  }
  for (auto& [block, instances] : names.instances) {
    if (instances.empty()) instances = {block};
  }
  for (const auto& [name, source] : inputs.bindings) names.bindings.push_back({name, name, source, {}});
  for (const std::string& name : inputs.transposes) {
    const auto binding = std::ranges::find(names.bindings, name, &Binding::name);
    if (binding == names.bindings.end())
      throw UserError(option("transpose", name) + ": no data have that name");
    binding->transpose = true;
  }
  return names;
}

/// A size for one instance beats one for all.
void set_sizes(Model& model, Settings sizes) {
  std::ranges::stable_sort(sizes, {},
                           [](const auto& size) { return size.first.find('.') != std::string::npos; });
  Graph& graph = *model.graph;
  const auto declared = graph.axes;
  for (const auto& [name, text] : sizes) {
    const double size = parse_number(text).value_or(0);
    if (!(size >= 1 && size <= largest_size && size == std::floor(size)))
      throw UserError(
          fmt::format("{}: expected a whole number from 1 to 10^8, not '{}'", option("size", name), text));
    std::string open;
    bool found = false;
    for (Axis axis = 0; axis < model.axis_count; ++axis) {
      const AxisInfo& info = declared[axis];
      if (info.size > 0 || info.original != no_axis) continue;
      open += (open.empty() ? "" : ", ") + info.name;
      if (info.name != name && short_name(info.name) != name) continue;
      graph.axes[axis].size = static_cast<std::int64_t>(size);
      found = true;
    }
    if (!found) {
      throw UserError(fmt::format("{}: the axes that need a size are {}", option("size", name),
                                  open.empty() ? "none" : open),
                      option("set") + " changes a size that the model declares");
    }
  }
}

void require_size(const Problem& problem, Axis axis) {
  const Model& model = problem.model;
  const Graph& graph = *model.graph;
  const auto is_it = [&](Axis other) {
    return other != no_axis && graph.original(other) == graph.original(axis);
  };
  const bool is_carried = std::ranges::any_of(model.inputs, [&](const Input& input) {
    return input.used && !(input.fallback && std::ranges::count(problem.choices.unbound, input.name) > 0) &&
           (is_it(input.label_axis) || std::ranges::any_of(input.axes, is_it));
  });
  if (graph.size(axis) > 0 || is_carried) return;
  const std::string& name = graph.axes[graph.original(axis)].name;
  throw UserError(fmt::format("the axis '{}' has no size", name), "add " + option("size", name + "=N"));
}

Problem prepare(const Program& program, const Inputs& inputs, const Settings& sizes, Generative& generative) {
  Problem problem{.sources = program.sources};
  const Outline shape = outline(problem.sources);
  const ResolvedNames names = names_for(shape, inputs, sizes);
  problem.choices = {program.settings, names.instances, unbound_inputs(shape, names)};
  Model& model = problem.model = elaborate(problem.sources, problem.choices, generative);
  for (Input& input : model.inputs) {
    if (!input.seen) continue;
    if (std::ranges::count(names.bindings, input.name, &Binding::input) > 0)
      throw UserError(option("data", input.name) + ": these are the data that simulate draws");
    input.used = false;
  }
  set_sizes(model, sizes);
  for (const Observation& observation : model.observations) {
    for (const Axis axis : observation.axes) require_size(problem, axis);
  }
  bind_data(problem, names.bindings, inputs, nullptr);
  require_room(Work::Summarise, (guide_entries(model) + observed_entries(model)) * sizeof(float),
               "these sizes");
  return problem;
}

}  // namespace

Simulation simulate(const Program& program, const Inputs& inputs, const SimulationOptions& options,
                    const Context& context) {
  const InContext in(context);
  std::map<std::string, double> fixed;
  for (const auto& [name, text] : options.fixed) {
    fixed[name] = parse_number(text).value_or(NAN);
    if (!std::isfinite(fixed[name]))
      throw UserError(fmt::format("{}: expected a number, not '{}'", option("fix", name), text));
  }
  Generative generative;
  Inputs held = inputs;
  held.may_stream = false;
  Problem problem = prepare(program, held, options.sizes, generative);
  notify(describe_inputs(problem.inputs));
  auto [observed, latents] = draw_from_prior(std::move(problem), generative, fixed, options.seed);
  return {std::move(observed), std::move(latents)};
}

}  // namespace famc

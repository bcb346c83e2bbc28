// `famc simulate`.

#include <fmt/format.h>

#include <algorithm>

#include "compiler/error.hpp"
#include "runtime/cli/commands.hpp"
#include "runtime/cli/console.hpp"
#include "runtime/cli/table.hpp"
#include "runtime/data/binding/bind.hpp"
#include "runtime/data/text/fields.hpp"
#include "runtime/results/predict/simulate.hpp"
#include "runtime/system/memory.hpp"

namespace famc {

namespace fs = std::filesystem;

namespace {

constexpr double largest_size = 1e8;

std::string short_name(const std::string& name) { return name.substr(name.rfind('.') + 1); }

/// With no matrices to name the instances, the dotted names of `--size` and `--data` do.
ResolvedNames names_for(const Outline& shape, const Arguments& arguments) {
  ResolvedNames names;
  for (const Outline::Block& block : shape.blocks) names.instances[block.name];
  for (const auto* pairs : {&arguments.sizes, &arguments.data.bindings}) {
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
  for (const auto& [name, source] : arguments.data.bindings)
    names.bindings.push_back({name, name, source, {}});
  for (const std::string& name : arguments.data.transposes) {
    const auto binding = std::ranges::find(names.bindings, name, &Binding::name);
    if (binding == names.bindings.end())
      throw UserError(fmt::format("--transpose {}: no data have that name", name));
    binding->transpose = true;
  }
  return names;
}

/// A size for one instance beats one for all.
void set_sizes(Model& model, std::vector<std::pair<std::string, std::string>> sizes) {
  std::ranges::stable_sort(sizes, {},
                           [](const auto& size) { return size.first.find('.') != std::string::npos; });
  Graph& graph = *model.graph;
  const auto declared = graph.axes;
  for (const auto& [name, text] : sizes) {
    const double size = parse_number(text).value_or(0);
    if (!(size >= 1 && size <= largest_size && size == std::floor(size)))
      throw UserError(fmt::format("--size {}: expected a whole number from 1 to 10^8, not '{}'", name, text));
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
      throw UserError(
          fmt::format("--size {}: the axes that need a size are {}\n  --set changes a size that the "
                      "model declares",
                      name, open.empty() ? "none" : open));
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
  throw UserError(
      fmt::format("the axis '{0}' has no size\n  add --size {0}=N", graph.axes[graph.original(axis)].name));
}

void require_room(const Model& model) {
  double entries = 0;
  for (const Variable& variable : model.variables) entries += model.graph->volume(Axes(variable.axes));
  for (const Observation& observation : model.observations)
    entries += model.graph->volume(Axes(observation.axes));
  // The draws, their arguments, and the compiled programs' copies of those.
  const double bytes = 4 * entries * sizeof(float);
  if (const MemoryLimit limit = available_memory(); bytes > static_cast<double>(limit.bytes)) {
    throw UserError(fmt::format("these sizes take about {:.1f} GB of memory, and {} leaves {}", bytes / 1e9,
                                limit.source, format_bytes(limit.bytes)));
  }
}

Problem prepare(const Arguments& arguments, Generative& generative) {
  Problem problem{.sources = load_sources(arguments.model)};
  const Outline shape = outline(problem.sources);
  const ResolvedNames names = names_for(shape, arguments);
  problem.choices = {arguments.settings, names.instances, unbound_inputs(shape, names)};
  Model& model = problem.model = elaborate(problem.sources, problem.choices, generative);
  for (Input& input : model.inputs) {
    if (!input.seen) continue;
    if (std::ranges::count(names.bindings, input.name, &Binding::input) > 0)
      throw UserError(fmt::format("--data {}: these are the data that simulate draws", input.name));
    input.used = false;
  }
  set_sizes(model, arguments.sizes);
  for (const Observation& observation : model.observations) {
    for (const Axis axis : observation.axes) require_size(problem, axis);
  }
  bind_data(problem, names.bindings, arguments.data, nullptr);
  require_room(model);
  return problem;
}

void save(const Problem& problem, const Simulated& table, const fs::path& path) {
  const Graph& graph = *problem.model.graph;
  std::vector<TableAxis> axes;
  axes.reserve(table.axes.size());
  for (const Axis axis : table.axes)
    axes.push_back({short_name(graph.axes[axis].name), problem.data.labels.at(graph.original(axis))});
  fs::create_directories(path.parent_path());
  save_table(path, [&](const Sink& sink) { print_table(table.name, axes, table.values, false, sink); });
}

}  // namespace

void run_simulate(const Arguments& arguments) {
  const fs::path folder = arguments.folder;
  if (fs::exists(folder) && !fs::is_directory(folder)) throw UserError(folder.string() + " is not a folder");
  if (fs::exists(folder) && !fs::is_empty(folder) && arguments.if_exists != IfExists::Overwrite)
    throw UserError(fmt::format("{} is not empty\n  give another --out, or --overwrite", folder.string()));
  std::map<std::string, double> fixed;
  for (const auto& [name, text] : arguments.fixed) {
    fixed[name] = parse_number(text).value_or(NAN);
    if (!std::isfinite(fixed[name]))
      throw UserError(fmt::format("--fix {}: expected a number, not '{}'", name, text));
  }
  Generative generative;
  Problem problem = prepare(arguments, generative);
  print_notice(describe_inputs(problem.inputs));
  const Simulation simulation = simulate(problem.model, generative, problem.data, fixed, arguments.fit.seed);
  for (const std::string& note : simulation.notes) print_notice(fmt::format("note: {}\n", note));
  for (const Simulated& table : simulation.latents)
    save(problem, table, folder / "truth" / (table.name + ".tsv"));
  for (const Simulated& table : simulation.observed) {
    const fs::path path = folder / (table.name + ".tsv");
    save(problem, table, path);
    print_notice(fmt::format("Wrote {}\n", path.string()));
  }
  print_notice(fmt::format("The latents are in {}\n", (folder / "truth").string()));
}

}  // namespace famc

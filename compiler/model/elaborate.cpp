#include "compiler/model/elaborate.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <deque>

#include "compiler/model/expressions.hpp"
#include "compiler/model/guide_parts.hpp"
#include "compiler/model/observations.hpp"
#include "compiler/model/statements.hpp"
#include "compiler/syntax/parse.hpp"

namespace famc {

using namespace language;

namespace {

using Instances = std::map<std::string, std::vector<std::string>>;

/// Each setting is a one-line file in `texts`, so that a fault in it is shown as any other is.
std::vector<Setting> parse_settings(const Choices& choices, std::deque<SourceFile>& texts) {
  Diagnostics diagnostics;
  std::vector<Setting> settings;
  for (const auto& [name, value] : choices.settings) {
    const SourceFile& text =
        texts.emplace_back(SourceFile{"--set", fmt::format("{}={}", name, value), false});
    if (auto expression = parse_expression(text, name.size() + 1, diagnostics)) {
      settings.push_back({{name, {&text, 0, name.size()}}, std::move(*expression)});
    }
  }
  diagnostics.raise_if_any();
  return settings;
}

template <class Action>
void attempt(Context& context, Span statement, const Action& action) {
  context.statement = statement;
  context.depth = context.properties = 0;
  context.noisy.reset();
  try {
    action();
  } catch (const Abandoned&) {
    if (context.diagnostics.full()) context.diagnostics.raise_if_any();
  }
}

void run_block(Context& context, Scope& scope, const std::vector<Statement>& statements,
               const Instances& instances) {
  for (const Statement& statement : statements) {
    attempt(context, statement.keyword.span, [&] { execute(context, scope, statement); });
    if (statement.kind != Statement::Kind::Each) continue;
    for (const std::string& instance : instances.at(statement.name.text)) {
      Scope inner;
      inner.parent = &scope;
      inner.prefix = instance + ".";
      run_block(context, inner, statement.body, instances);
    }
  }
  // An option that nothing used is still checked.
  for (const auto& entry : scope.symbols) {
    Symbol& symbol = *entry.second;
    if (symbol.deferred != nullptr)
      attempt(context, symbol.declared, [&] { value_of(context, symbol, symbol.declared); });
  }
}

void check_settings(Context& context) {
  const std::vector<std::string> names(context.settable.begin(), context.settable.end());
  for (const Setting& setting : *context.settings) {
    const std::string& name = setting.name.text;
    if (context.settable.contains(name)) continue;
    std::string hint = suggestion(name, names);
    const std::size_t dot = name.rfind('.');
    if (hint.empty() && dot != std::string::npos && context.settable.contains(name.substr(dot + 1))) {
      hint = fmt::format("no data are bound to the name '{}'", name.substr(0, dot));
    }
    if (hint.empty())
      hint = names.empty() ? "this model has no options" : fmt::format("it has {}", fmt::join(names, ", "));
    context.diagnostics.add(
        {setting.name.span, fmt::format("the model has no option or sized axis called '{}'", name), {hint}});
  }
}

std::vector<Node> objective_terms(const Model& model) {
  std::vector<Node> terms;
  terms.reserve(model.variables.size() + model.observations.size() + model.targets.size());
  for (const Variable& variable : model.variables) terms.push_back(variable.log_prior);
  for (const Observation& observation : model.observations) terms.push_back(observation.log_density);
  for (const Target& target : model.targets) terms.push_back(target.term);
  std::erase(terms, Node());
  return terms;
}

void check_gradients(Context& context) {
  if (context.steps.empty()) return;
  for (const Node node : reachable(objective_terms(context.model))) {
    if (const auto step = context.steps.find(node); step != context.steps.end())
      context.diagnostics.add(step->second);
  }
}

void mark_used_inputs(Model& model) {
  std::vector<Node> roots = objective_terms(model);
  for (const Variable& variable : model.variables)
    roots.insert(roots.end(), {variable.init, variable.typical});
  for (const Observation& observation : model.observations) {
    roots.insert(roots.end(), {observation.value, observation.seen, observation.weight, observation.mean});
  }
  for (const Quantity& quantity : model.quantities) roots.push_back(quantity.value);
  std::erase(roots, Node());
  const std::vector<Node> nodes = reachable(roots);
  const auto is_read = [&](Node leaf) {
    return leaf && std::binary_search(nodes.begin(), nodes.end(), leaf);
  };
  for (Input& input : model.inputs)
    input.used = is_read(input.values) || is_read(input.seen) || is_read(input.order);
}

Model expand_program(Context& context, const Instances& instances) {
  context.top.prefix = "";
  run_block(context, context.top, context.program->files.front()->tree, instances);
  check_gradients(context);
  context.diagnostics.raise_if_any();
  context.model.axis_count = static_cast<int>(context.graph().axes.size());
  for (const auto& [statement, action] : context.later) attempt(context, statement, action);
  context.diagnostics.raise_if_any();
  mark_used_inputs(context.model);
  return std::move(context.model);
}

/// The instances of every block. With `stand_ins`, a block that has none gets one of its own name.
Instances instances_of(const Program& program, const Choices& choices, bool stand_ins) {
  Instances instances;
  Diagnostics diagnostics;
  for (const Statement& statement : program.files.front()->tree) {
    if (statement.kind != Statement::Kind::Each) continue;
    const std::string& block = statement.name.text;
    if (instances.contains(block)) {
      diagnostics.add({statement.name.span,
                       fmt::format("there are two blocks called '{}'", block),
                       {"join them into one"}});
    }
    std::vector<std::string>& names = instances[block];
    if (choices.instances.contains(block)) names = choices.instances.at(block);
    if (names.empty() && stand_ins) names = {block};
  }
  diagnostics.raise_if_any();
  return instances;
}

Model expand_twice(const Sources& sources, const Choices& choices, Generative* generative) {
  const Program program = parse_program(sources);
  std::deque<SourceFile> setting_texts;
  const std::vector<Setting> settings = parse_settings(choices, setting_texts);

  // A reduction must skip the missing entries of data that only a later statement observes, so a first
  // expansion finds out which data those are. It also checks the blocks that have no instance.
  Context survey;
  survey.program = &program;
  survey.settings = &settings;
  survey.unbound = {choices.unbound.begin(), choices.unbound.end()};
  const Model draft = expand_program(survey, instances_of(program, choices, true));
  check_settings(survey);
  survey.diagnostics.raise_if_any();

  Context context;
  context.program = &program;
  context.settings = &settings;
  context.unbound = survey.unbound;
  context.generative = generative;
  for (const Observation& observation : draft.observations)
    context.observed.merge(observed_inputs(draft, observation));
  Model model = expand_program(context, instances_of(program, choices, false));
  for (const auto& [axis, sizes] : model.growing) model.graph->axes[axis].size = sizes.first;
  set_joint_guides(model, choices.joint.value_or(joint_guides(model)));
  return model;
}

}  // namespace

Model elaborate(const Sources& sources, const Choices& choices) {
  return expand_twice(sources, choices, nullptr);
}

Model elaborate(const Sources& sources, const Choices& choices, Generative& generative) {
  return expand_twice(sources, choices, &generative);
}

}  // namespace famc

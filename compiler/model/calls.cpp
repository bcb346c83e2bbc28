#include "compiler/model/calls.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "compiler/error.hpp"
#include "compiler/model/expressions.hpp"
#include "compiler/model/functions.hpp"
#include "compiler/model/statements.hpp"
#include "compiler/syntax/limits.hpp"

namespace famc::language {
namespace {

using Kind = Statement::Kind;

/// The scope of a definition's body, with its call on the stack for as long as it lives.
class Frame {
 public:
  Frame(Context& context, const Call& call) : context_(&context) {
    if (context.call_stack.size() >= limits::call_depth) {
      context.diagnostics.add({call.span,
                               fmt::format("calls may nest {} deep at most", limits::call_depth),
                               {fmt::format("'{}' may be calling itself without end", call.name)}});
      throw Abandoned();
    }
    // Only a definition in the model's own file sees the model's names.
    if (call.definition->name.span.file == &context.program->files.front()->file) scope.parent = &context.top;
    scope.definition = call.name;
    for (const Parameter& parameter : call.definition->parameters) {
      const auto argument = call.arguments.find(parameter.name.text);
      if (argument != call.arguments.end())
        declare(context, scope, parameter.name).value = argument->second.value;
    }
    context.call_stack.push_back(&call);
  }
  ~Frame() { context_->call_stack.pop_back(); }
  Frame(const Frame&) = delete;
  Frame& operator=(const Frame&) = delete;

  Scope scope;

 private:
  Context* context_;
};

std::string signature(const Statement& definition) {
  std::string list;
  for (const Parameter& parameter : definition.parameters) {
    list += (list.empty() ? "" : ", ") + parameter.name.text;
    if (parameter.annotation && parameter.annotation->text == "axis") list += ": axis";
    if (parameter.fallback) list += fmt::format(" = {}", parameter.fallback->span.text());
  }
  return fmt::format("it is declared as {}({})", definition.name.text, list);
}

bool needs_an_owner(const Statement& def) {
  return std::ranges::any_of(def.body, [](const Statement& statement) {
    if (statement.kind == Kind::Let) return std::ranges::count(statement.axes, "...", &Name::text) > 0;
    return statement.kind != Kind::Return;
  });
}

/// For an option that holds the wrong function, as `likelihood=Poisson` does: the defs that the call suits.
[[noreturn]] void refuse_held_function(Context& context, const Expression& syntax, const Call& call) {
  std::vector<std::string> suitable;
  for (const Definitions* definitions : {&context.program->own, &context.program->library}) {
    for (const auto& [name, definition] : *definitions) {
      const auto required =
          std::ranges::count_if(definition->parameters, [](const Parameter& p) { return !p.fallback; });
      // The library's own helpers are in lower case, and its priors start with an axis.
      const bool is_offered = definitions == &context.program->own ||
                              (required > 0 && name[0] < 'a' && !definition->parameters[0].annotation);
      if (is_offered && required == std::ssize(syntax.operands)) suitable.push_back(name);
    }
  }
  fail(context, call.span,
       fmt::format("'{}' is called with {} arguments, which is too many for '{}'", syntax.name.text,
                   syntax.operands.size(), call.name),
       suitable.empty() ? signature(*call.definition)
                        : fmt::format("these would fit: {}", fmt::join(suitable, ", ")));
}

void bind_arguments(Context& context, Scope& scope, const Expression& syntax, Call& call) {
  std::vector<std::string> names;
  names.reserve(call.definition->parameters.size());
  for (const Parameter& parameter : call.definition->parameters) names.push_back(parameter.name.text);
  for (std::size_t i = 0; i < syntax.operands.size(); ++i) {
    const Name& label = syntax.labels[i];
    const Expression& operand = syntax.operands[i];
    std::string name = label.text;
    if (name.empty()) {
      if (i > 0 && !syntax.labels[i - 1].text.empty()) {
        fail(context, operand.span, "an argument without a name cannot follow one with a name");
      }
      const auto free =
          std::ranges::find_if(names, [&](const std::string& n) { return !call.arguments.contains(n); });
      if (free == names.end()) {
        fail(context, operand.span, fmt::format("too many arguments for '{}'", call.name),
             signature(*call.definition));
      }
      name = *free;
    } else if (std::ranges::count(names, name) == 0) {
      fail(context, label.span, fmt::format("'{}' has no argument called '{}'", call.name, name),
           signature(*call.definition));
    } else if (call.arguments.contains(name)) {
      fail(context, label.span, fmt::format("'{}' is given twice", name), signature(*call.definition));
    }
    call.arguments.emplace(name, Argument{evaluate(context, scope, operand), blame(context, operand.span)});
  }
}

const Parameter* first_missing(const Call& call) {
  for (const Parameter& parameter : call.definition->parameters) {
    if (!parameter.fallback && !call.arguments.contains(parameter.name.text)) return &parameter;
  }
  return nullptr;
}

void check_argument(Context& context, const Call& call, const Parameter& parameter) {
  const Argument& argument = call.arguments.at(parameter.name.text);
  const std::string what = fmt::format("the argument '{}' of '{}'", parameter.name.text, call.name);
  if (parameter.annotation && parameter.annotation->text == "axis") {
    if (std::holds_alternative<Axis>(argument.value)) return;
    fail(context, argument.span,
         fmt::format("'{}' needs an axis for '{}', but this is {}", call.name, parameter.name.text,
                     describe(argument.value)),
         signature(*call.definition));
  }
  const bool is_density =
      call.definition->kind == Kind::Distribution && std::holds_alternative<Masked>(argument.value);
  if (!parameter.annotation && !is_density) return;
  const Node node = as_number(context, argument.value, argument.span).node;
  const Support support =
      support_named(parameter.annotation ? parameter.annotation->text : "").value_or(Support::Real);
  if (node->op != Op::Constant || allows(support, node->value)) return;
  static const std::map<Support, std::string> needs = {{Support::Positive, "positive"},
                                                       {Support::Unit, "between 0 and 1"},
                                                       {Support::Count, "a whole number, 0 or more"},
                                                       {Support::Binary, "0 or 1"}};
  fail(context, argument.span,
       fmt::format("{} must be {}, but it is {}", what,
                   needs.contains(support) ? needs.at(support) : "finite", node->value));
}

Value run_body(Context& context, Frame& frame, const Statement& def) {
  for (std::size_t i = 0; i + 1 < def.body.size(); ++i) execute(context, frame.scope, def.body[i]);
  return evaluate(context, frame.scope, def.body.back().values[0]);
}

/// Fills in the defaults, checks the arguments and makes the call.
Value complete(Context& context, Call& call, bool drawing) {
  const Statement& definition = *call.definition;
  if (const Parameter* missing = first_missing(call)) {
    fail(context, call.span, fmt::format("'{}' lacks its argument '{}'", call.name, missing->name.text),
         signature(definition));
  }
  for (const Parameter& parameter : definition.parameters) {
    if (parameter.fallback && !call.arguments.contains(parameter.name.text)) {
      Frame frame(context, call);
      call.arguments.emplace(parameter.name.text,
                             Argument{evaluate(context, frame.scope, *parameter.fallback), call.span});
    }
    check_argument(context, call, parameter);
  }
  if (definition.kind == Kind::Distribution) return Distribution{&call};
  if (needs_an_owner(definition)) return Prior{&call};
  Frame frame(context, call);
  frame.scope.drawing = drawing;
  return run_body(context, frame, definition);
}

Function resolve_callee(Context& context, Scope& scope, const Name& name) {
  Symbol* symbol = find_symbol(context, scope, name.text);
  const std::optional<Function> function = find_function(context, name);
  // Calls and values have separate namespaces, so a value hides a function only by being one.
  if (symbol != nullptr && (symbol->value || symbol->deferred != nullptr || !function)) {
    const Value& value = value_of(context, *symbol, name.span);
    if (const auto* held = std::get_if<Function>(&value)) return *held;
    if (!function) {
      const bool is_option = symbol->home != nullptr;
      fail(
          context, name.span, fmt::format("'{}' is {}, so it cannot be called", name.text, describe(value)),
          is_option ? "to be called, an option must be set to the bare name of a def, without brackets" : "");
    }
  }
  if (function) return *function;
  fail(context, name.span, fmt::format("there is no function or distribution called '{}'", name.text),
       suggestion(name.text, function_names(context)));
}

Value expand(Context& context, const Value& value, const Symbol& owner) {
  if (const auto* function = std::get_if<Function>(&value);
      function != nullptr && function->call->definition != nullptr) {
    const Value called = complete(context, context.calls.emplace_back(*function->call), false);
    return std::holds_alternative<Function>(called) ? called : expand(context, called, owner);
  }
  const auto* prior = std::get_if<Prior>(&value);
  if (prior == nullptr) return value;
  Frame frame(context, *prior->call);
  frame.scope.prefix = owner.path + ".";
  frame.scope.owner_axes = owner.axes;
  return expand(context, run_body(context, frame, *prior->call->definition), owner);
}

Masked run_property(Context& context, const Call& call, const Statement& property, const Masked* x) {
  Frame frame(context, call);
  frame.scope.drawing = property.name.text == "draw";
  // Deferred, as a `let` that holds noise has a value only in the draw.
  for (const Statement& let : call.definition->body) {
    if (let.kind != Kind::Let) continue;
    Symbol& symbol = declare(context, frame.scope, let.name);
    symbol.deferred = let.values.data();
    symbol.home = &frame.scope;
  }
  if (!property.parameters.empty()) declare(context, frame.scope, property.parameters[0].name).value = *x;
  return evaluate_number(context, frame.scope, property.values[0]);
}

Value call_function(Context& context, Scope& scope, const Call& callee, const Expression& call);

/// A sum or product of functions gives each of them the call's arguments.
Masked call_operator(Context& context, Scope& scope, const Call& callee, const Expression& call) {
  if (++context.work > limits::expansion_steps || ++context.depth > limits::evaluation_depth)
    fail(context, callee.span, "this function has too many parts");
  const auto side = [&](const char* name) {
    const Argument& part = callee.arguments.at(name);
    const auto* function = std::get_if<Function>(&part.value);
    return as_number(context,
                     function == nullptr ? part.value : call_function(context, scope, *function->call, call),
                     part.span);
  };
  Masked left = side("left");
  Masked right = side("right");
  left.node = callee.name == "+" ? left.node + right.node : left.node * right.node;
  left.masks.merge(right.masks);
  --context.depth;
  return left;
}

Value call_function(Context& context, Scope& scope, const Call& callee, const Expression& call) {
  if (callee.definition == nullptr) {
    if (callee.arguments.empty()) return call_builtin(context, scope, callee.name, call);
    return call_operator(context, scope, callee, call);
  }
  if (callee.name != call.name.text && call.operands.size() > callee.definition->parameters.size()) {
    refuse_held_function(context, call, callee);
  }
  Call& bound = context.calls.emplace_back(callee);
  bound.span = blame(context, call.span);
  bind_arguments(context, scope, call, bound);
  // Named arguments alone may be given ahead of the rest, as in `option likelihood = Robust(df = 3)`.
  const bool only_named = !call.labels.empty() && !call.labels.front().text.empty();
  if (only_named && first_missing(bound) != nullptr) return Function{&bound};
  return complete(context, bound, scope.drawing);
}

}  // namespace

std::optional<Function> find_function(Context& context, const Name& name) {
  const Program& program = *context.program;
  const Statement* definition = nullptr;
  if (!name.span.file->library && program.own.contains(name.text)) {
    definition = program.own.at(name.text);
  } else if (program.library.contains(name.text)) {
    definition = program.library.at(name.text);
  } else if (!is_builtin_function(name.text)) {
    return std::nullopt;
  }
  return Function{&context.calls.emplace_back(Call{name.text, definition, {}, blame(context, name.span)})};
}

std::vector<std::string> function_names(const Context& context) {
  std::vector<std::string> names;
  for (const auto& entry : context.program->own) names.push_back(entry.first);
  for (const auto& entry : context.program->library) names.push_back(entry.first);
  for (std::string& name : builtin_function_names()) names.push_back(std::move(name));
  return names;
}

Value evaluate_call(Context& context, Scope& scope, const Expression& call) {
  return call_function(context, scope, *resolve_callee(context, scope, call.name).call, call);
}

Value expand_prior(Context& context, Scope& scope, const Expression& prior, const Symbol& owner) {
  return expand(context, evaluate(context, scope, prior), owner);
}

Masked log_density(Context& context, Distribution distribution, const Masked& x) {
  const Statement* property = find_property(*distribution.call->definition, "log_density");
  require(property != nullptr, "every distribution has a density");
  Masked result = run_property(context, *distribution.call, *property, &x);
  result.masks.insert(x.masks.begin(), x.masks.end());
  return result;
}

std::optional<Masked> evaluate_property(Context& context, Distribution distribution, const std::string& name,
                                        const Masked* x) {
  const Statement* property = find_property(*distribution.call->definition, name);
  if (property == nullptr || (x == nullptr && !property->parameters.empty())) return std::nullopt;
  const int outer = context.properties++;
  const int depth = context.depth;
  std::optional<Masked> result;
  try {
    result = run_property(context, *distribution.call, *property, x);
  } catch (const Lacking&) {
    context.depth = depth;
  }
  context.properties = outer;
  return result;
}

}  // namespace famc::language

#include "compiler/model/context.hpp"

#include <fmt/format.h>

#include <cmath>
#include <utility>

namespace famc::language {

Span blame(const Context& context, Span span) {
  if (!span.file->library) return span;
  return context.call_stack.empty() ? context.statement : context.call_stack.back()->span;
}

Diagnostic diagnose(const Context& context, Span span, std::string message, std::string hint) {
  Diagnostic result{blame(context, span), std::move(message), {std::move(hint)}};
  if (context.call_stack.empty()) return result;
  const Call& call = *context.call_stack.back();
  if (span.file->library) {
    result.hints.push_back(fmt::format("this arose inside the standard library's '{}'", call.name));
  } else if (call.span.file != span.file || span.begin < call.span.begin || span.end > call.span.end) {
    result.hints.push_back(fmt::format("'{}' is called at {}", call.name, place_of(call.span)));
  }
  return result;
}

void fail(Context& context, Span span, std::string message, std::string hint) {
  context.diagnostics.add(diagnose(context, span, std::move(message), std::move(hint)));
  throw Abandoned();
}

Symbol& declare(Context& context, Scope& scope, const Name& name) {
  // A def may reuse any name from outside, but `each` may not hide one of the model's.
  const bool hides =
      scope.definition.empty() && scope.parent != nullptr && scope.parent->symbols.contains(name.text);
  if (hides || scope.symbols.contains(name.text)) {
    fail(context, name.span,
         fmt::format("'{}' is already declared at {}", name.text,
                     place_of(find_symbol(context, scope, name.text)->declared)),
         "choose another name");
  }
  Symbol& symbol = context.symbols.emplace_back();
  symbol.declared = name.span;
  scope.symbols[name.text] = &symbol;
  if (!scope.prefix) return symbol;
  // A def that returns another's prior shares its prefix with it, and both may use one name.
  std::string prefix = *scope.prefix;
  while (!scope.definition.empty() && context.by_path.contains(prefix + name.text))
    prefix += scope.definition + ".";
  symbol.path = prefix + name.text;
  if (!context.by_path.emplace(symbol.path, &symbol).second) {
    fail(context, name.span, fmt::format("two things would be called '{}'", symbol.path),
         "rename one of them");
  }
  return symbol;
}

Symbol* find_symbol(const Context& context, const Scope& scope, const std::string& name) {
  const auto by_path = [&](const std::string& path) {
    const auto found = context.by_path.find(path);
    return found == context.by_path.end() ? nullptr : found->second;
  };
  const std::size_t dot = name.find('.');
  for (const Scope* inner = &scope; inner != nullptr; inner = inner->parent) {
    if (const auto head = inner->symbols.find(name.substr(0, dot)); head != inner->symbols.end()) {
      return dot == std::string::npos ? head->second : by_path(head->second->path + name.substr(dot));
    }
    if (inner == &context.top) return by_path(name);
  }
  return nullptr;
}

Symbol& resolve(Context& context, const Scope& scope, const Name& name) {
  if (Symbol* symbol = find_symbol(context, scope, name.text)) return *symbol;
  const Symbol* head = find_symbol(context, scope, name.text.substr(0, name.text.find('.')));
  if (head != nullptr && !head->value && head->deferred == nullptr) throw Abandoned();
  std::string hint = suggestion(name.text, visible_names(context, scope));
  if (hint.empty())
    hint = "a name must be declared above its first use, by axis, data, option, let, latent or param";
  fail(context, name.span, fmt::format("'{}' is not declared", name.text), hint);
}

std::vector<std::string> visible_names(const Context& context, const Scope& scope) {
  std::vector<std::string> names;
  for (const Scope* inner = &scope; inner != nullptr; inner = inner->parent) {
    for (const auto& [name, symbol] : inner->symbols) {
      if (!symbol->value && symbol->deferred == nullptr) continue;
      names.push_back(name);
      const std::string prefix = symbol->path + ".";
      for (auto member = context.by_path.lower_bound(prefix);
           member != context.by_path.end() && member->first.starts_with(prefix); ++member) {
        names.push_back(name + member->first.substr(symbol->path.size()));
      }
    }
  }
  return names;
}

std::string describe(const Value& value) {
  if (std::holds_alternative<Masked>(value)) return "a number";
  if (std::holds_alternative<Axis>(value)) return "an axis";
  if (std::holds_alternative<Function>(value)) return "a function";
  return std::holds_alternative<Distribution>(value) ? "a distribution" : "a prior with variables of its own";
}

std::string bracketed(const Graph& graph, const std::vector<Axis>& axes) {
  std::string names;
  for (const Axis axis : axes) names += (names.empty() ? "" : ", ") + graph.axes[axis].name;
  return "[" + names + "]";
}

Masked as_number(Context& context, const Value& value, Span span) {
  if (const auto* number = std::get_if<Masked>(&value)) return *number;
  std::string hint = "it may follow '~', as in latent x ~ ...";
  if (std::holds_alternative<Axis>(value)) hint = "only sum, mean and sd reduce over an axis";
  if (std::holds_alternative<Function>(value)) hint = "call it, with all of its arguments in brackets";
  fail(context, span, fmt::format("expected a number, but this is {}", describe(value)), hint);
}

Axis as_axis(Context& context, const Value& value, Span span) {
  if (const auto* axis = std::get_if<Axis>(&value)) {
    if (*axis == no_axis)
      fail(context, span, "other_axis found no axis, so this one can only be summed over");
    return *axis;
  }
  fail(context, span, fmt::format("expected an axis, but this is {}", describe(value)));
}

bool allows(Support support, double value) {
  if (!std::isfinite(value)) return false;
  switch (support) {
    case Support::Positive: return value > 0;
    case Support::Unit: return value >= 0 && value <= 1;
    case Support::Count: return value >= 0 && value == std::floor(value);
    case Support::Binary: return value == 0 || value == 1;
    case Support::Real:
    case Support::Mixed: break;
  }
  return true;
}

}  // namespace famc::language

#include "compiler/model/program.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <mutex>
#include <set>

#include "compiler/error.hpp"
#include "compiler/syntax/parse.hpp"

namespace famc::language {
namespace {

using Kind = Statement::Kind;

constexpr std::array<std::string_view, 6> support_names = {"real",  "positive", "unit",
                                                           "count", "binary",   "mixed"};

/// A place where statements stand.
struct Block {
  std::string_view name;
  std::set<Kind> allowed;
  std::string_view hint;
};

void check_placement(const std::vector<Statement>& statements, const Block& block, Diagnostics& diagnostics) {
  for (const Statement& statement : statements) {
    if (block.allowed.contains(statement.kind)) continue;
    const Name& word = statement.keyword;
    if (statement.kind == Kind::Property) {
      diagnostics.add({word.span,
                       fmt::format("'{}' does not start a statement", word.text),
                       {fmt::format("to name a value, write let {} = ...", word.text)}});
    } else {
      diagnostics.add(
          {word.span, fmt::format("'{}' cannot stand {}", word.text, block.name), {std::string(block.hint)}});
    }
  }
}

void check_parameters(const Statement& definition, Diagnostics& diagnostics) {
  std::set<std::string> names;
  for (const Parameter& parameter : definition.parameters) {
    if (!names.insert(parameter.name.text).second) {
      diagnostics.add(
          {parameter.name.span, fmt::format("there are two arguments called '{}'", parameter.name.text), {}});
    }
    if (parameter.annotation && parameter.annotation->text != "axis" &&
        !support_named(parameter.annotation->text)) {
      diagnostics.add({parameter.annotation->span,
                       fmt::format("'{}' is not a kind of argument", parameter.annotation->text),
                       {"write axis, real, positive, unit, count or binary"}});
    }
  }
}

void check_def(const Statement& def, Diagnostics& diagnostics) {
  check_placement(def.body,
                  {"inside a def",
                   {Kind::Axis, Kind::Let, Kind::Latent, Kind::Param, Kind::Guide, Kind::Init, Kind::Target,
                    Kind::Return},
                   "a def may hold axis, let, latent, param, guide, init and target, and ends with return"},
                  diagnostics);
  const auto first_return = std::ranges::find(def.body, Kind::Return, &Statement::kind);
  if (first_return == def.body.end()) {
    diagnostics.add(
        {def.name.span, fmt::format("'{}' returns nothing", def.name.text), {"end it with return ..."}});
  } else if (first_return + 1 != def.body.end()) {
    diagnostics.add({first_return[1].keyword.span, "nothing may follow 'return'", {}});
  }
}

void check_distribution(const Statement& distribution, Diagnostics& diagnostics) {
  const std::string hint =
      "a distribution holds let, log_density(x) = ..., mean = ..., variance = ... and draw = ...";
  check_placement(distribution.body, {"inside a distribution", {Kind::Let, Kind::Property}, hint},
                  diagnostics);
  const auto is_parameter = [&](const std::string& name) {
    return std::ranges::any_of(distribution.parameters,
                               [&](const Parameter& one) { return one.name.text == name; });
  };
  if (const auto& support = distribution.annotation;
      support && !support_named(support->text) && !is_parameter(support->text)) {
    const auto axes = std::ranges::count_if(distribution.parameters, [](const Parameter& one) {
      return one.annotation && one.annotation->text == "axis";
    });
    if (std::ranges::count(shape_names, support->text) == 0) {
      diagnostics.add(
          {support->span,
           fmt::format("'{}' is not a support", support->text),
           {"write real, positive, unit, count, binary, mixed, simplex, increasing or correlation"}});
    } else if (axes < (support->text == "correlation" ? 2 : 1)) {
      diagnostics.add(
          {support->span,
           "this support lacks an axis",
           {"start the arguments with 'over: axis', or for a correlation 'rows: axis, columns: axis'"}});
    }
  }
  // Each with the fewest and the most values that it takes.
  static const std::map<std::string, std::pair<std::size_t, std::size_t>> forms = {
      {"log_density", {1, 1}}, {"log_cdf", {1, 1}},  {"log_survival", {1, 1}}, {"log_conditional", {1, 1}},
      {"mean", {0, 1}},        {"variance", {0, 1}}, {"draw", {0, 0}}};
  for (const Statement& property : distribution.body) {
    if (property.kind != Kind::Property) continue;
    const Name& name = property.name;
    const auto form = forms.find(name.text);
    const std::size_t count = property.parameters.size();
    const bool legal = form != forms.end() && count >= form->second.first && count <= form->second.second;
    if (!legal) {
      diagnostics.add({name.span, fmt::format("a distribution has no '{}' of this form", name.text), {hint}});
    } else if (find_property(distribution, name.text) != &property) {
      diagnostics.add({name.span, fmt::format("'{}' is given twice", name.text), {}});
    }
  }
  if (find_property(distribution, "log_density") == nullptr) {
    diagnostics.add({distribution.name.span,
                     fmt::format("'{}' has no density", distribution.name.text),
                     {"add log_density(x) = ..."}});
  }
}

void check_file(const std::vector<Statement>& statements, bool is_model, Diagnostics& diagnostics) {
  const Block each{"inside 'each'",
                   {Kind::Axis, Kind::Data, Kind::Option, Kind::Let, Kind::Latent, Kind::Param, Kind::Observe,
                    Kind::Target, Kind::Guide, Kind::Init},
                   "move it out of the block"};
  Block top{"in an imported file",
            {Kind::Import, Kind::Def, Kind::Distribution},
            "an imported file holds def, distribution and import"};
  if (is_model) {
    top = {"outside a def", top.allowed, ""};
    top.allowed.insert(each.allowed.begin(), each.allowed.end());
    top.allowed.insert(Kind::Each);
  }
  check_placement(statements, top, diagnostics);
  for (const Statement& statement : statements) {
    check_parameters(statement, diagnostics);
    if (statement.kind == Kind::Each) check_placement(statement.body, each, diagnostics);
    if (statement.kind == Kind::Def) check_def(statement, diagnostics);
    if (statement.kind == Kind::Distribution) check_distribution(statement, diagnostics);
  }
}

void index_definitions(const std::vector<Statement>& statements, Definitions& definitions,
                       Diagnostics& diagnostics) {
  for (const Statement& statement : statements) {
    if (statement.kind != Kind::Def && statement.kind != Kind::Distribution) continue;
    const auto [earlier, added] = definitions.emplace(statement.name.text, &statement);
    if (!added) {
      diagnostics.add({statement.name.span,
                       fmt::format("'{}' is already defined at {}", statement.name.text,
                                   place_of(earlier->second->name.span)),
                       {}});
    }
  }
}

std::shared_ptr<const ParsedFile> parse_anew(SourceFile file, Diagnostics& diagnostics) {
  const auto parsed = std::make_shared<ParsedFile>(std::move(file));
  parsed->tree = parse_file(parsed->file, diagnostics);
  return parsed;
}

/// A command expands its model several times, and the library is most of the text. A saved fit brings its
/// own, which then takes the place of the last one.
std::shared_ptr<const ParsedFile> parse_library(const std::string& path, const std::string& text) {
  static std::mutex mutex;
  static std::map<std::string, std::shared_ptr<const ParsedFile>> last;
  const std::scoped_lock lock(mutex);
  if (const auto found = last.find(path); found != last.end() && found->second->file.text == text)
    return found->second;
  Diagnostics diagnostics;
  const auto parsed = parse_anew({path, text, true}, diagnostics);
  diagnostics.raise_if_any();
  return last[path] = parsed;
}

}  // namespace

Program parse_program(const Sources& sources) {
  require(sources.files.contains(sources.main), "the sources hold the model's own file");
  Diagnostics diagnostics;
  Program program{.files = {parse_anew({sources.main, sources.files.at(sources.main), false}, diagnostics)}};
  const std::string library = std::string(builtin_prefix) + "stdlib/";
  for (const auto& [path, text] : sources.files) {
    if (path == sources.main) continue;
    program.files.push_back(path.starts_with(library) ? parse_library(path, text)
                                                      : parse_anew({path, text, false}, diagnostics));
  }
  diagnostics.raise_if_any();
  for (const auto& parsed : program.files) {
    check_file(parsed->tree, parsed == program.files.front(), diagnostics);
    index_definitions(parsed->tree, parsed->file.library ? program.library : program.own, diagnostics);
    for (const Statement& statement : parsed->tree) {
      if (statement.kind == Kind::Import && !sources.files.contains(import_path(statement))) {
        diagnostics.add({statement.name.span,
                         fmt::format("cannot read '{}'", import_path(statement)),
                         {"the path is relative to the file that imports it"}});
      }
    }
  }
  diagnostics.raise_if_any();
  return program;
}

std::string import_path(const Statement& statement) {
  const std::filesystem::path importer = statement.name.span.file->path;
  return (importer.parent_path() / statement.name.text).lexically_normal().string();
}

std::optional<Support> support_named(std::string_view name) {
  const auto* found = std::ranges::find(support_names, name);
  if (found == support_names.end()) return std::nullopt;
  return static_cast<Support>(found - support_names.begin());
}

std::string_view name_of(Support support) { return support_names.at(static_cast<std::size_t>(support)); }

const Statement* find_property(const Statement& distribution, std::string_view name) {
  const auto found = std::ranges::find_if(distribution.body, [&](const Statement& statement) {
    return statement.kind == Kind::Property && statement.name.text == name;
  });
  return found == distribution.body.end() ? nullptr : &*found;
}

}  // namespace famc::language

// Gathers a model's text, and reads from it what can be told without expanding it.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <ranges>
#include <set>

#include "compiler/error.hpp"
#include "compiler/model/builtin_files.hpp"
#include "compiler/model/elaborate.hpp"
#include "compiler/model/program.hpp"
#include "compiler/syntax/limits.hpp"
#include "compiler/syntax/parse.hpp"

namespace famc {

using namespace language;

namespace {

/// Stops one byte past the limit, which is enough for the parser to refuse the file.
std::optional<std::string> read_source(const std::string& path) {
  if (path.starts_with(builtin_prefix)) {
    const auto found = builtin_files().find(path.substr(builtin_prefix.size()));
    if (found == builtin_files().end()) return std::nullopt;
    return std::string(found->second);
  }
  std::ifstream stream(path, std::ios::binary);
  if (!stream) return std::nullopt;
  std::string text(limits::source_bytes + 1, '\0');
  stream.read(text.data(), static_cast<std::streamsize>(text.size()));
  if (stream.bad()) return std::nullopt;
  text.resize(static_cast<std::size_t>(stream.gcount()));
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  if (text.size() <= limits::source_bytes && text.starts_with(byte_order_mark))
    text.erase(0, byte_order_mark.size());
  return text;
}

/// `chain` is the path of imports from the model to the file to follow. Files that cannot be read are
/// left out, and `parse_program` names them.
void follow_imports(Sources& sources, std::vector<std::string>& chain) {
  const SourceFile file{chain.back(), sources.files.at(chain.back()), false};
  Diagnostics diagnostics;
  const std::vector<Statement> statements = parse_file(file, diagnostics);
  for (const Statement& statement : statements) {
    if (statement.kind != Statement::Kind::Import) continue;
    const std::string path = import_path(statement);
    chain.push_back(path);
    if (std::ranges::count(chain, path) > 1) {
      diagnostics.add({statement.name.span,
                       "these files import each other",
                       {fmt::format("{}", fmt::join(chain, " -> "))}});
    } else if (!sources.files.contains(path)) {
      if (sources.files.size() > limits::imported_files) {
        diagnostics.add({statement.name.span,
                         fmt::format("a model may import {} files at most", limits::imported_files),
                         {}});
      } else if (const auto text = read_source(path)) {
        sources.files[path] = *text;
        follow_imports(sources, chain);
      }
    }
    chain.pop_back();
  }
  diagnostics.raise_if_any();
}

[[noreturn]] void refuse_unknown_model(const std::string& model) {
  std::vector<std::string> names;
  for (const auto& file : builtin_files()) {
    if (file.first.starts_with("models/")) names.push_back(std::filesystem::path(file.first).stem().string());
  }
  const std::string near = suggestion(std::filesystem::path(model).stem().string(), names);
  throw UserError(
      fmt::format("'{}' is neither a file that can be read nor a built-in model\n  {}", model,
                  near.empty() ? fmt::format("the built-in models are {}", fmt::join(names, ", ")) : near));
}

void collect_names(const Expression& expression, std::set<std::string>& names) {
  if (expression.kind == Expression::Kind::Name) names.insert(expression.name.text);
  for (const Expression& operand : expression.operands) collect_names(operand, names);
}

/// The data behind the block's first `observe`. Of several, the one with the most axes.
std::string observed_data(const Statement& each) {
  const auto observe = std::ranges::find(each.body, Statement::Kind::Observe, &Statement::kind);
  const bool observes = observe != each.body.end();
  std::set<std::string> needed;
  if (observes) needed.insert(observe->name.text);
  const Statement* best = nullptr;
  for (const Statement& statement : std::views::reverse(each.body)) {
    if (observes && !needed.contains(statement.name.text)) continue;
    if (statement.kind == Statement::Kind::Let) collect_names(statement.values[0], needed);
    if (statement.kind == Statement::Kind::Data &&
        (best == nullptr || statement.axes.size() >= best->axes.size())) {
      best = &statement;
    }
  }
  return best == nullptr ? "" : best->name.text;
}

std::vector<std::string> data_names(const std::vector<Statement>& statements) {
  std::vector<std::string> names;
  for (const Statement& statement : statements) {
    if (statement.kind == Statement::Kind::Data) names.push_back(statement.name.text);
  }
  return names;
}

}  // namespace

Sources sources_from_text(const std::string& path, std::string text) {
  Sources sources{path, {{path, std::move(text)}}};
  std::vector<std::string> chain = {path};
  follow_imports(sources, chain);
  for (const auto& [name, content] : builtin_files()) {
    if (name.starts_with("stdlib/")) sources.files.emplace(std::string(builtin_prefix) + name, content);
  }
  return sources;
}

Sources load_sources(const std::string& model) {
  if (const auto text = read_source(model)) {
    return sources_from_text(std::filesystem::path(model).lexically_normal().string(), *text);
  }
  const std::string builtin = fmt::format("{}models/{}.fam", builtin_prefix, model);
  if (const auto text = read_source(builtin)) return sources_from_text(builtin, *text);
  refuse_unknown_model(model);
}

Outline outline(const Sources& sources) {
  const SourceFile file{sources.main, sources.files.at(sources.main), false};
  Diagnostics diagnostics;
  const std::vector<Statement> statements = parse_file(file, diagnostics);
  diagnostics.raise_if_any();
  Outline result;
  result.data = data_names(statements);
  for (const Statement& statement : statements) {
    if (statement.kind != Statement::Kind::Each) continue;
    result.blocks.push_back({statement.name.text, observed_data(statement), data_names(statement.body)});
  }
  return result;
}

}  // namespace famc

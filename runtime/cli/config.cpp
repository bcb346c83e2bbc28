#include "runtime/cli/config.hpp"

#include <fmt/format.h>
#include <toml++/toml.h>

#include <algorithm>

#include "compiler/error.hpp"

namespace famc {

namespace fs = std::filesystem;

namespace {

struct Leaf {
  std::string key;  ///< dotted
  const toml::node* node;
};

void collect_leaves(const toml::table& table, const std::string& prefix, std::vector<Leaf>& leaves) {
  for (const auto& [key, node] : table) {
    const std::string name = prefix + std::string(key.str());
    if (node.is_table()) {
      collect_leaves(*node.as_table(), name + ".", leaves);
    } else {
      leaves.push_back({name, &node});
    }
  }
}

std::string text_of(const toml::node& node, const std::string& place) {
  if (node.is_string()) return node.as_string()->get();
  if (node.is_integer()) return fmt::to_string(node.as_integer()->get());
  if (node.is_floating_point()) return fmt::to_string(node.as_floating_point()->get());
  if (node.is_boolean()) return fmt::to_string(node.as_boolean()->get());
  throw UserError(place + ": error: expected a number, a string, true or false");
}

ConfigEntry entry_of(const Leaf& leaf, const fs::path& path) {
  ConfigEntry entry{leaf.key, {}, fmt::format("{}:{}", path.string(), leaf.node->source().begin.line)};
  const auto beside = [&](const std::string& file) { return (path.parent_path() / file).string(); };
  if (leaf.node->is_array()) {
    for (const toml::node& item : *leaf.node->as_array()) entry.values.push_back(text_of(item, entry.place));
  } else {
    entry.values.push_back(text_of(*leaf.node, entry.place));
  }
  const std::string table = leaf.key.substr(0, leaf.key.find('.'));
  const bool names_files = table == "data" || table == "keep" || table == "labels";
  if (names_files || table == "set" || table == "most_variable") entry.option = table;
  if (leaf.key == table && (names_files || table == "set")) {
    throw UserError(
        fmt::format("{}: error: write a [{}] table, with a line for each name", entry.place, leaf.key));
  }
  for (std::string& value : entry.values) {
    const bool model_file =
        entry.option == "model" && (value.ends_with(".fam") || value.find('/') != value.npos);
    if (names_files || entry.option == "out" || entry.option == "gold" || entry.option == "groups" ||
        model_file)
      value = beside(value);
    if (entry.option != leaf.key) value = leaf.key.substr(entry.option.size() + 1) + "=" + value;
  }
  std::ranges::replace(entry.option, '_', '-');
  return entry;
}

}  // namespace

std::vector<ConfigEntry> read_config(const fs::path& path) {
  toml::table table;
  try {
    table = toml::parse_file(path.string());
  } catch (const toml::parse_error& error) {
    const toml::source_position at = error.source().begin;
    throw UserError(
        fmt::format("{}:{}:{}: error: {}", path.string(), at.line, at.column, error.description()));
  }
  std::vector<Leaf> leaves;
  collect_leaves(table, "", leaves);
  // A table is sorted by key, but the order of the views and of the settings matters.
  std::ranges::sort(
      leaves, [](const Leaf& a, const Leaf& b) { return a.node->source().begin < b.node->source().begin; });
  std::vector<ConfigEntry> entries;
  entries.reserve(leaves.size());
  for (const Leaf& leaf : leaves) entries.push_back(entry_of(leaf, path));
  return entries;
}

}  // namespace famc

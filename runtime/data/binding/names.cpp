#include "runtime/data/binding/names.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "compiler/error.hpp"
#include "compiler/syntax/diagnostics.hpp"
#include "runtime/data/read.hpp"
#include "runtime/system/wording.hpp"

namespace famc {
namespace {

using Names = std::vector<std::string>;

bool has(const Names& names, const std::string& name) {
  return std::ranges::find(names, name) != names.end();
}

class Resolver {
 public:
  Resolver(const Outline& outline, const Inputs& inputs) : outline_(&outline), inputs_(&inputs) {
    for (const Outline::Block& block : outline.blocks) result_.instances[block.name];
  }

  /// Top-level data, and whatever makes an instance. Returns false for an instance's other data.
  bool bind_first(const std::string& name, const std::string& source) {
    if (has(outline_->data, name)) {
      add(name, name, source);
      return true;
    }
    const std::size_t dot = name.find('.');
    const std::string head = name.substr(0, dot);
    const std::string tail = dot == std::string::npos ? "" : name.substr(dot + 1);
    const auto& blocks = outline_->blocks;
    if (blocks.empty()) refuse(name, "");
    const auto named = std::ranges::find(blocks, head, &Outline::Block::name);
    if (named != blocks.end() && tail.empty()) {
      add_views(*named, head, source);
    } else if (named != blocks.end() && !has(named->data, tail)) {
      add_views(*named, tail, source);
    } else if (blocks.size() == 1 && (dot == std::string::npos || tail == blocks[0].observed)) {
      if (tail.empty()) refuse_slip(blocks[0], head);
      add_views(blocks[0], head, source);
    } else if (dot == std::string::npos) {
      refuse(name, fmt::format("to make it an instance, say of which block, as in {}",
                               option("data", blocks[0].name + "." + name + "=...")));
    } else {
      return false;
    }
    return true;
  }

  void bind_member(const std::string& name, const std::string& source) {
    const std::size_t dot = name.find('.');
    const std::string instance = name.substr(0, dot);
    Names known;
    for (const Outline::Block& block : outline_->blocks) {
      const Names& instances = result_.instances[block.name];
      known.insert(known.end(), instances.begin(), instances.end());
      if (!has(instances, instance)) continue;
      if (!has(block.data, name.substr(dot + 1))) {
        refuse(name, fmt::format("the data of each {} are {}", block.name, some_of(block.data, 20)));
      }
      add(name, name, source);
      return;
    }
    refuse(name,
           fmt::format("no matrix is bound to {}; the instances are {}, and their names cannot hold a dot",
                       in_quotes(instance), some_of(known, 20)));
  }

  /// A long table's column `group` is the model's data of that name, unless they are bound otherwise.
  void bind_groups() {
    if (!groups_.empty() && has(outline_->data, "group") &&
        std::ranges::count(result_.bindings, "group", &Binding::input) == 0) {
      add("group", "group", groups_);
    }
  }

  void transpose(const std::string& word) {
    const bool keep = word.ends_with("=no");
    const std::string name = keep ? word.substr(0, word.rfind('=')) : word;
    bool found = false;
    Names known;
    for (Binding& binding : result_.bindings) {
      known.push_back(binding.name);
      const auto block = result_.instances.find(name);
      if (binding.name == name || binding.input == name ||
          (block != result_.instances.end() && has(block->second, binding.name))) {
        binding.transpose = !keep;
        found = true;
      }
    }
    if (!found)
      throw UserError(fmt::format("{}: no data have that name\n  there are {}", option("transpose", name),
                                  some_of(known, 20)));
  }

  const ResolvedNames& result() const { return result_; }

 private:
  [[noreturn]] void refuse(const std::string& name, const std::string& hint) const {
    std::string message = option("data", name) + ": the model has no data of that name";
    if (!outline_->data.empty()) message += "\n  its data are " + some_of(outline_->data, 20);
    throw UserError(hint.empty() ? message : message + "\n  " + hint);
  }

  void add(const std::string& input, const std::string& name, const std::string& source) {
    if (source.empty())
      throw UserError(option("data", name) + ": the file is missing; write " + name + "=PATH");
    if (std::ranges::count(result_.bindings, input, &Binding::input) > 0) {
      throw UserError(option("data", name) + ": this name is bound twice");
    }
    result_.bindings.push_back({.input = input, .name = name, .source = source});
  }

  void add_instance(const Outline::Block& block, const std::string& name, const std::string& source) {
    if (name.empty() || name.find('.') != std::string::npos) {
      throw UserError(
          fmt::format("{} cannot name a {}: a name is not empty and holds no dot\n"
                      "  bind it under another, as in {}",
                      in_quotes(name), block.name, option("data", "NAME=" + source)));
    }
    add(name + "." + block.observed, name, source);
    if (!inputs_->arrays.contains(source) && picks_columns(parse_source(source))) {
      refuse(name, fmt::format("a new {} needs a matrix, not columns picked by a selector", block.name));
    }
    result_.instances[block.name].push_back(name);
  }

  /// A file of several views makes an instance of each: a long table always, and an h5mu under the block's
  /// own name. For any other file that is a name like another.
  void add_views(const Outline::Block& block, const std::string& name, const std::string& source) {
    if (source.empty() || inputs_->arrays.contains(source)) return add_instance(block, name, source);
    const Views views = list_views(parse_source(source));
    if (!views.groups.empty()) groups_ = views.groups;
    if (name == block.name ? views.sources.empty() : views.are_modalities || views.sources.size() < 2)
      return add_instance(block, name, source);
    for (const auto& [view, part] : views.sources) add_instance(block, view, part);
  }

  /// Any new name makes an instance, so one that was meant for other data would be fitted as a view.
  void refuse_slip(const Outline::Block& block, const std::string& name) const {
    const std::string word = lower_case(name);
    std::string hint;
    if (has(block.data, word) && word != block.observed) {
      hint = fmt::format("to bind it for one {}, write {}", block.name,
                         option("data", "NAME." + word + "=PATH"));
    } else if (name.find_first_of("0123456789") == std::string::npos) {
      hint = language::suggestion(name, outline_->data);
    }
    const Names usual = {"covariate", "covariates", "covars",   "group",    "groups",
                         "network",   "prior",      "sets",     "genesets", "gene_sets",
                         "batch",     "design",     "metadata", "position", "positions"};
    if (hint.empty() && !has(usual, word) && language::suggestion(name, {"covariates"}).empty()) return;
    refuse(name, fmt::format("{}{}if it really is a {}, write {}", hint, hint.empty() ? "" : "\n  ",
                             block.name, option("data", block.name + "." + name + "=PATH")));
  }

  const Outline* outline_;
  const Inputs* inputs_;
  ResolvedNames result_;
  std::string groups_;
};

}  // namespace

ResolvedNames resolve_names(const Outline& outline, const Inputs& options) {
  Resolver resolver(outline, options);
  std::vector<std::pair<std::string, std::string>> members;
  for (const auto& [name, source] : options.bindings) {
    if (!resolver.bind_first(name, source)) members.emplace_back(name, source);
  }
  for (const auto& [name, source] : members) resolver.bind_member(name, source);
  resolver.bind_groups();
  for (const std::string& name : options.transposes) resolver.transpose(name);
  return resolver.result();
}

std::vector<std::string> unbound_inputs(const Outline& outline, const ResolvedNames& names) {
  Names all = outline.data;
  for (const Outline::Block& block : outline.blocks) {
    for (const std::string& instance : names.instances.at(block.name)) {
      for (const std::string& data : block.data) all.push_back(instance + "." + data);
    }
  }
  std::erase_if(all, [&](const std::string& name) {
    return std::ranges::count(names.bindings, name, &Binding::input) > 0;
  });
  return all;
}

}  // namespace famc

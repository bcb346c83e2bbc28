#include "runtime/data/binding/names.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "compiler/error.hpp"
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
      add_modalities(*named, source);
    } else if (named != blocks.end() && !has(named->data, tail)) {
      add_instance(*named, tail, source);
    } else if (blocks.size() == 1 && (dot == std::string::npos || tail == blocks[0].observed)) {
      add_instance(blocks[0], head, source);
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

  /// The block's own name makes an instance of each modality; for any other file it is a name like another.
  void add_modalities(const Outline::Block& block, const std::string& text) {
    if (inputs_->arrays.contains(text)) return add_instance(block, block.name, text);
    const Source source = parse_source(text);
    const Names modalities = list_modalities(source);
    const std::string first = source.selector.substr(0, source.selector.find('/'));
    if (modalities.empty() || first == "mod" || has(modalities, first)) {
      add_instance(block, block.name, text);
      return;
    }
    for (const std::string& modality : modalities) {
      add_instance(block, modality,
                   fmt::format("{}:{}{}{}", source.path, modality, source.selector.empty() ? "" : "/",
                               source.selector));
    }
  }

  const Outline* outline_;
  const Inputs* inputs_;
  ResolvedNames result_;
};

}  // namespace

ResolvedNames resolve_names(const Outline& outline, const Inputs& options) {
  Resolver resolver(outline, options);
  std::vector<std::pair<std::string, std::string>> members;
  for (const auto& [name, source] : options.bindings) {
    if (!resolver.bind_first(name, source)) members.emplace_back(name, source);
  }
  for (const auto& [name, source] : members) resolver.bind_member(name, source);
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

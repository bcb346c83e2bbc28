#pragma once

// From source text to a checked model. Each function throws a UserError that lists all the faults it found.

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "compiler/model/model.hpp"

namespace famc {

/// All the text that a model is made from, so that a saved fit needs no other file.
struct Sources {
  std::string main;                          ///< the key of the model's own file
  std::map<std::string, std::string> files;  ///< by path: the model, its imports and the standard library
};

/// `model` is a path, or the name of a built-in model.
Sources load_sources(const std::string& model);

/// The sources of a model whose text is at hand. `path` names it in messages, and imports start from there.
Sources sources_from_text(const std::string& path, std::string text);

/// What is needed to tell which `--data` names make instances of an `each` block.
struct Outline {
  struct Block {
    std::string name;
    std::string observed;           ///< the data that a matrix bound to a new instance fills
    std::vector<std::string> data;  ///< all of the block's data
  };
  std::vector<std::string> data;  ///< at the top level
  std::vector<Block> blocks;
};

Outline outline(const Sources& sources);

/// What the command line adds to the text.
struct Choices {
  std::vector<std::pair<std::string, std::string>> settings;  ///< `--set NAME=VALUE`, in order
  std::map<std::string, std::vector<std::string>> instances;  ///< of each `each` block, in order
  std::vector<std::string> unbound = {};                      ///< the data for which `given` is 0
  /// The latents that have a joint guide, each with its axis. If this is not set, the model's text decides.
  std::optional<std::map<std::string, std::string>> joint = {};
};

Model elaborate(const Sources& sources, const Choices& choices);

}  // namespace famc

#pragma once
// What famc tells its user. The library knows no command line and no Python, so a message holds the options
// that it mentions as data, and each front end spells them in its own way.

#include <functional>
#include <stdexcept>
#include <string>
#include <variant>
#include <vector>

namespace famc {

/// An option of a call, such as `set` with the value `factor=10`. The value may be empty.
struct Option {
  std::string name;
  std::string value;
};

/// Stands for an option inside the text of a `Phrase`.
std::string option(const std::string& name, const std::string& value = "");

struct Phrase {
  /// From text in which `option` marks the options.
  Phrase(const std::string& text = "");
  /// Without `spell`, an option reads as in `--set factor=10`.
  std::string text(const std::function<std::string(const Option&)>& spell = {}) const;
  /// For use in another phrase.
  std::string marked() const;

  std::vector<std::variant<std::string, Option>> parts;
};

/// The model, the data or the options are wrong.
struct UserError : std::runtime_error {
  /// The message gives the cause, and then any remedy on lines that are indented by two spaces.
  explicit UserError(const std::string& message);
  UserError(const std::string& cause, const std::string& remedy);
  /// Both together, for use in another phrase.
  std::string marked() const;

  Phrase cause;
  Phrase remedy;  ///< may be empty
};

/// One of famc's own invariants does not hold.
struct InternalError : std::logic_error {
  using std::logic_error::logic_error;
};

inline void require(bool holds, const char* invariant) {
  if (!holds) throw InternalError(invariant);
}

}  // namespace famc

#pragma once

// The syntax tree. Every part knows where it was written.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace famc::language {

struct SourceFile {
  std::string path;
  std::string text;
  bool library = false;  ///< part of the standard library, where a user's mistake is never shown
};

/// The bytes from `begin` up to `end`.
struct Span {
  const SourceFile* file = nullptr;
  std::size_t begin = 0;
  std::size_t end = 0;

  std::string_view text() const { return std::string_view(file->text).substr(begin, end - begin); }
};

/// Possibly dotted, as in `w.local`.
struct Name {
  std::string text;
  Span span;
};

struct Expression {
  enum class Kind : std::uint8_t {
    Number,
    Name,
    Negate,
    Binary,  ///< `name` is the operator
    Call,    ///< `labels` has each argument's name, empty for a positional one
    Lookup,  ///< operands[0][labels[0] = operands[1], ...]
  };

  Kind kind = Kind::Number;
  Span span;
  double number = 0;
  Name name;
  std::vector<Expression> operands;
  std::vector<Name> labels;
};

struct Parameter {
  Name name;
  std::optional<Name> annotation;
  std::optional<Expression> fallback;
};

struct Statement {
  enum class Kind : std::uint8_t {
    Axis,  ///< one axis: `axis a, b` is two statements
    Data,
    Option,
    Let,
    Latent,
    Param,
    Observe,
    Target,
    Guide,
    Init,
    Each,
    Import,  ///< `name` is the path
    Def,     ///< `def f(x) = e` has the body `return e`
    Distribution,
    Return,
    Property,  ///< `log_density(x) = e`, `mean = e` or `draw = e`
  };

  Kind kind = Kind::Let;
  Name keyword;
  Name name;
  std::vector<Name> axes;          ///< `...` is one of the names
  std::optional<Name> annotation;  ///< after ':' or 'on'
  std::vector<Parameter> parameters;
  std::vector<Expression> values;  ///< after '=', '~', 'default' and so on; then the weight, if any
  std::vector<Statement> body;
};

}  // namespace famc::language

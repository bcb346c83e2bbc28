#pragma once

// What the stages of elaboration share: values, scopes, and the way that faults are raised.

#include <deque>
#include <exception>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "compiler/model/generative.hpp"
#include "compiler/model/masked.hpp"
#include "compiler/model/model.hpp"
#include "compiler/model/program.hpp"
#include "compiler/syntax/diagnostics.hpp"

namespace famc::language {

struct Call;

/// A def, a distribution or a built-in function that still lacks arguments, or arithmetic on defs.
struct Function {
  const Call* call = nullptr;
};

/// A distribution with all of its arguments.
struct Distribution {
  const Call* call = nullptr;
};

/// A call of a def that declares variables. It is expanded afresh at each `~`.
struct Prior {
  const Call* call = nullptr;
};

using Value = std::variant<Masked, Axis, Function, Distribution, Prior>;

struct Argument {
  Value value;
  Span span;
};

struct Call {
  std::string name;
  const Statement* definition = nullptr;  ///< null for a built-in function, and for an operator
  std::map<std::string, Argument> arguments;
  Span span;
};

/// A support that ties the entries along an axis together.
struct Shape {
  enum class Kind : std::uint8_t { Simplex, Increasing, Correlation };
  Kind kind = Kind::Simplex;
  Axis axis = no_axis;
  Axis columns = no_axis;           ///< of a correlation matrix's Cholesky factor
  Support entries = Support::Real;  ///< of an increasing vector
};

struct Scope;

struct Symbol {
  std::string path;  ///< the full name, as in `drugs.w.local`
  Span declared;
  /// Empty while it is deferred, and for good if its statement had a fault.
  std::optional<Value> value;
  /// An option, or a distribution's `let`, is evaluated in `home` when it is first needed.
  const Expression* deferred = nullptr;
  Scope* home = nullptr;
  bool evaluating = false;
  std::vector<Axis> axes;      ///< in declared order
  int variable = -1;           ///< the index in `Model::variables`
  std::optional<Shape> shape;  ///< if that variable holds this one's free coordinates
  bool is_latent = false;
  Node past;  ///< a leaf that stands for a latent in its own prior, once that has read it
};

struct Scope {
  Scope* parent = nullptr;
  std::map<std::string, Symbol*> symbols;
  /// Starts the full names of what is declared here. Without one, nothing here is seen from outside.
  std::optional<std::string> prefix;
  std::string definition;                       ///< the def that this is the body of, if any
  std::optional<std::vector<Axis>> owner_axes;  ///< what `...` stands for
  bool drawing = false;                         ///< inside `draw`, where noise may be asked for
};

/// One `--set NAME=VALUE`.
struct Setting {
  Name name;
  Expression value;
};

/// Ends a distribution's optional property, which needs one that another distribution lacks.
struct Lacking : std::exception {};

/// Ends the present statement. The fault has been recorded already.
struct Abandoned : std::exception {};

struct Context {
  const Program* program = nullptr;
  const std::vector<Setting>* settings = nullptr;
  std::set<std::string> observed;  ///< the inputs that may have missing entries
  std::set<std::string> unbound;
  Generative* generative = nullptr;
  std::optional<Axes> noisy;  ///< noise is a leaf with these axes, and not its centre
  /// What only `generative` needs waits until the model is whole, so that it changes no part of that.
  std::vector<std::pair<Span, std::function<void()>>> later;
  int properties = 0;  ///< the optional properties of distributions that are being evaluated

  Model model;
  Diagnostics diagnostics;
  Scope top;
  std::deque<Symbol> symbols;
  std::deque<Call> calls;
  std::map<std::string, Symbol*> by_path;
  std::set<std::string> settable;       ///< every name that `--set` could have used
  std::map<Node, Diagnostic> steps;     ///< what a fit cannot depend on, each with what to say if it does
  std::vector<const Call*> call_stack;  ///< the calls being expanded, outermost first
  Span statement;                       ///< the statement of the user's model that is being expanded

  int kinds_asked = 0;
  int depth = 0;
  std::size_t work = 0;
  std::map<Node, int> node_depths;

  Graph& graph() const { return *model.graph; }
};

/// `span` itself, or if that is in the standard library, the user's text that led there.
Span blame(const Context& context, Span span);

Diagnostic diagnose(const Context& context, Span span, std::string message, std::string hint);

/// Records a fault and throws `Abandoned`.
[[noreturn]] void fail(Context& context, Span span, std::string message, std::string hint = "");

/// Adds a symbol that has no value yet.
Symbol& declare(Context& context, Scope& scope, const Name& name);
/// Null if there is none. `name` may be dotted.
Symbol* find_symbol(const Context& context, const Scope& scope, const std::string& name);
/// Fails, with a suggestion, if there is none.
Symbol& resolve(Context& context, const Scope& scope, const Name& name);
std::vector<std::string> visible_names(const Context& context, const Scope& scope);

/// "a number", "an axis" and so on.
std::string describe(const Value& value);
/// "[cell, gene]"
std::string bracketed(const Graph& graph, const std::vector<Axis>& axes);

Masked as_number(Context& context, const Value& value, Span span);
Axis as_axis(Context& context, const Value& value, Span span);

/// Whether `value` may be given where `support` is asked for. The ends of the unit interval may.
bool allows(Support support, double value);

}  // namespace famc::language

#include "compiler/syntax/parse.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <memory>
#include <utility>

#include "FamLexer.h"
#include "compiler/syntax/build_tree.hpp"
#include "compiler/syntax/limits.hpp"

namespace famc::language {
namespace {

using Parser = famc_grammar::FamParser;

struct Lexeme {
  std::size_t type = 0;
  Span span;
  bool unclosed = false;  ///< an opening bracket that nothing closes
};

bool is_ascii(char byte) { return static_cast<unsigned char>(byte) < 0x80; }

/// Ends with an EOF token.
std::vector<Lexeme> tokenise(const SourceFile& file, std::size_t begin) {
  // Other characters belong in comments and paths alone. Masking them makes ANTLR's offsets count bytes.
  std::string ascii = file.text.substr(begin);
  std::ranges::replace_if(ascii, [](char byte) { return !is_ascii(byte); }, '?');
  antlr4::ANTLRInputStream input(ascii);
  famc_grammar::FamLexer lexer(&input);
  lexer.removeErrorListeners();
  std::vector<Lexeme> result;
  for (const auto& token : lexer.getAllTokens()) {
    result.push_back(
        {token->getType(), {&file, begin + token->getStartIndex(), begin + token->getStopIndex() + 1}});
  }
  result.push_back({Parser::EOF, {&file, file.text.size(), file.text.size()}});
  return result;
}

/// Pairs the brackets and removes the line ends inside round and square ones. False if they nest too deeply.
bool join_lines(std::vector<Lexeme>& tokens, Diagnostics& diagnostics) {
  static const std::map<std::size_t, std::size_t> opener_of = {{Parser::RPAREN, Parser::LPAREN},
                                                               {Parser::RBRACKET, Parser::LBRACKET},
                                                               {Parser::RBRACE, Parser::LBRACE}};
  std::vector<std::size_t> open;
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    const std::size_t type = tokens[i].type;
    if (type == Parser::LBRACE || type == Parser::RBRACE) {
      while (!open.empty() && tokens[open.back()].type != Parser::LBRACE) open.pop_back();
    }
    if (type == Parser::LPAREN || type == Parser::LBRACKET || type == Parser::LBRACE) {
      tokens[i].unclosed = true;
      open.push_back(i);
      if (open.size() > limits::bracket_depth) {
        diagnostics.add(
            {tokens[i].span, fmt::format("brackets may nest {} deep at most", limits::bracket_depth), {}});
        return false;
      }
    } else if (opener_of.contains(type) && !open.empty() && tokens[open.back()].type == opener_of.at(type)) {
      tokens[open.back()].unclosed = false;
      for (std::size_t inner = open.back(); type != Parser::RBRACE && inner < i; ++inner) {
        if (tokens[inner].type == Parser::NEWLINE) tokens[inner].type = Parser::SPACE;
      }
      open.pop_back();
    }
  }
  std::erase_if(tokens, [](const Lexeme& token) { return token.type == Parser::SPACE; });
  return true;
}

bool lines_are_short(const std::vector<Lexeme>& tokens, Diagnostics& diagnostics) {
  std::size_t length = 0;
  for (const Lexeme& token : tokens) {
    length = token.type == Parser::NEWLINE ? 0 : length + 1;
    if (length > limits::line_tokens) {
      diagnostics.add(
          {token.span,
           fmt::format("a statement may have {} names, numbers and signs at most", limits::line_tokens),
           {"name its parts with 'let'"}});
      return false;
    }
  }
  return true;
}

struct SyntaxFault : std::exception {
  std::size_t token = 0;
  antlr4::misc::IntervalSet expected;
};

/// Stops at the first fault, before ANTLR words it or guesses at a repair.
class StopAtFault : public antlr4::DefaultErrorStrategy {
 public:
  void sync(antlr4::Parser* /*parser*/) override {}
  antlr4::Token* recoverInline(antlr4::Parser* parser) override { throw fault_in(*parser); }
  void reportError(antlr4::Parser* parser, const antlr4::RecognitionException& /*error*/) override {
    throw fault_in(*parser);
  }

 private:
  static SyntaxFault fault_in(antlr4::Parser& parser) {
    SyntaxFault fault;
    fault.token = parser.getCurrentToken()->getTokenIndex();
    fault.expected = parser.getExpectedTokens();
    return fault;
  }
};

/// Calls `rule` with a parser over `tokens`; the parse tree lives only that long.
template <class Rule>
auto with_parser(const std::vector<Lexeme>& tokens, Rule rule) {
  std::vector<std::unique_ptr<antlr4::Token>> list;
  for (const Lexeme& lexeme : tokens) {
    auto token = std::make_unique<antlr4::CommonToken>(lexeme.type);
    token->setStartIndex(lexeme.span.begin);
    token->setStopIndex(lexeme.span.end - 1);
    list.push_back(std::move(token));
  }
  antlr4::ListTokenSource source(std::move(list));
  antlr4::CommonTokenStream stream(&source);
  Parser parser(&stream);
  parser.removeErrorListeners();
  parser.setErrorHandler(std::make_shared<StopAtFault>());
  parser.getInterpreter<antlr4::atn::ParserATNSimulator>()->setPredictionMode(
      antlr4::atn::PredictionMode::SLL);
  return rule(parser);
}

/// The tokens of the statement around `at`, with any block that it opens.
std::pair<std::size_t, std::size_t> statement_around(const std::vector<Lexeme>& tokens, std::size_t at) {
  const auto is_boundary = [](std::size_t type) {
    return type == Parser::NEWLINE || type == Parser::LBRACE || type == Parser::RBRACE;
  };
  std::size_t begin = at;
  while (begin > 0 && !is_boundary(tokens[begin - 1].type)) --begin;
  std::size_t end = at;
  for (int depth = 0; tokens[end].type != Parser::EOF; ++end) {
    const std::size_t type = tokens[end].type;
    if (depth == 0 && (type == Parser::NEWLINE || type == Parser::RBRACE)) break;
    depth += static_cast<int>(type == Parser::LBRACE) - static_cast<int>(type == Parser::RBRACE);
  }
  return {begin, end};
}

std::string describe_expected(const antlr4::misc::IntervalSet& expected) {
  static const std::vector<std::pair<std::size_t, const char*>> words = {
      {Parser::NUMBER, "a value"},
      {Parser::NAME, "a name"},
      {Parser::STRING, "a path in double quotes"},
      {Parser::TILDE, "'~'"},
      {Parser::ASSIGN, "'='"},
      {Parser::PLUS_ASSIGN, "'+='"},
      {Parser::LPAREN, "'('"},
      {Parser::RPAREN, "',' or ')'"},
      {Parser::RBRACKET, "',' or ']'"},
      {Parser::LBRACE, "'{'"},
      {Parser::ON, "'on' and a support"}};
  const auto found =
      std::ranges::find_if(words, [&](const auto& word) { return expected.contains(word.first); });
  return found == words.end() ? "the end of the line" : found->second;
}

std::string describe_form(std::string_view first_word) {
  static const std::map<std::string, std::string, std::less<>> forms = {
      {"axis", "axis cell, gene   or   axis factor = 10"},
      {"data", "data y[cell, gene]   or   data group[cell] : batch"},
      {"option", "option scale = 2"},
      {"let", "let total = sum(gene, y)"},
      {"latent", "latent w[gene, factor] ~ Normal(0, 1)"},
      {"param", "param scale[gene] : positive = 1"},
      {"observe", "observe y ~ Normal(signal, noise)"},
      {"target", "target += -abs(w)"},
      {"guide", "guide w = Point"},
      {"init", "init w = 0"},
      {"each", "each view { ... }"},
      {"import", "import \"priors.fam\""},
      {"def", "def square(x) = x * x   or   def Prior(scale) { ... }"},
      {"distribution", "distribution Name(loc, scale: positive) on real { ... }"},
      {"return", "return Normal(0, scale)"}};
  if (const auto form = forms.find(first_word); form != forms.end()) return "for example: " + form->second;
  if (first_word == "log_density" || first_word == "mean" || first_word == "draw") return "";
  std::vector<std::string> keywords;
  keywords.reserve(forms.size());
  for (const auto& form : forms) keywords.push_back(form.first);
  const std::string near = suggestion(first_word, keywords);
  return near.empty() ? "a statement starts with a word such as axis, data, let, latent or observe" : near;
}

Diagnostic describe(const SyntaxFault& fault, const std::vector<Lexeme>& tokens, bool in_statement) {
  const Lexeme& found = tokens[fault.token];
  const std::size_t first = statement_around(tokens, fault.token).first;
  if (found.type == Parser::STRAY) {
    const char byte = found.span.text().front();
    if (byte == '"') return {found.span, "this quotation mark is never closed", {}};
    if (byte > ' ' && byte <= '~') {
      return {found.span, fmt::format("'{}' has no meaning here", byte), {"a comment starts with '#'"}};
    }
    return {found.span, "only plain ASCII may stand outside a comment", {"retype this character"}};
  }
  const bool at_end = found.type == Parser::NEWLINE || found.type == Parser::EOF;
  const std::size_t earliest = found.type == Parser::EOF ? 0 : first;
  for (std::size_t i = fault.token; (at_end || found.type == Parser::RBRACE) && i-- > earliest;) {
    if (tokens[i].unclosed)
      return {tokens[i].span, fmt::format("this '{}' is never closed", tokens[i].span.text()), {}};
  }
  if (const Lexeme& word = tokens[first];
      in_statement && word.type == Parser::NAME && fault.token == first + 1) {
    if (const std::string hint = describe_form(word.span.text()); !hint.empty()) {
      return {word.span, fmt::format("'{}' does not start a statement", word.span.text()), {hint}};
    }
  }
  const std::string what = at_end ? "the line ends" : fmt::format("found '{}'", found.span.text());
  const bool starts_line =
      in_statement && first == fault.token && (first == 0 || tokens[first - 1].type != Parser::RBRACE);
  const std::string expected = starts_line ? "a statement" : describe_expected(fault.expected);
  Diagnostic result{found.span, fmt::format("expected {}, but {}", expected, what), {}};
  if (found.type == Parser::STAR && fault.token > 0 && tokens[fault.token - 1].type == Parser::STAR) {
    result.hints = {"a power is written x^2"};
  } else if (in_statement && ((at_end && expected == "a value") ||
                              (starts_line && found.type >= Parser::PLUS && found.type <= Parser::CARET))) {
    result.hints = {"a statement continues on the next line only inside brackets"};
  } else if (in_statement) {
    result.hints = {describe_form(tokens[first].span.text())};
  }
  return result;
}

}  // namespace

std::vector<Statement> parse_file(const SourceFile& file, Diagnostics& diagnostics) {
  if (file.text.size() > limits::source_bytes) {
    diagnostics.add(
        {{&file, 0, 0}, fmt::format("a model file may have {} bytes at most", limits::source_bytes), {}});
    return {};
  }
  std::vector<Lexeme> tokens = tokenise(file, 0);
  if (!join_lines(tokens, diagnostics) || !lines_are_short(tokens, diagnostics)) return {};
  // Leaving a faulty statement out and starting again finds the next fault with none that merely follows.
  for (std::size_t attempt = 0; attempt < limits::reported_errors; ++attempt) {
    try {
      return with_parser(
          tokens, [&](Parser& parser) { return build_tree(parser.file()->lines(), file, diagnostics); });
    } catch (const SyntaxFault& fault) {
      diagnostics.add(describe(fault, tokens, true));
      const auto [begin, end] = statement_around(tokens, fault.token);
      if (begin == end) break;
      tokens.erase(tokens.begin() + static_cast<std::ptrdiff_t>(begin),
                   tokens.begin() + static_cast<std::ptrdiff_t>(end));
    }
  }
  return {};
}

std::optional<Expression> parse_expression(const SourceFile& file, std::size_t begin,
                                           Diagnostics& diagnostics) {
  std::vector<Lexeme> tokens = tokenise(file, begin);
  if (!join_lines(tokens, diagnostics) || !lines_are_short(tokens, diagnostics)) return std::nullopt;
  try {
    return with_parser(tokens, [&](Parser& parser) {
      return build_tree(parser.setting()->expression(), file, diagnostics);
    });
  } catch (const SyntaxFault& fault) {
    diagnostics.add(describe(fault, tokens, false));
    return std::nullopt;
  }
}

}  // namespace famc::language

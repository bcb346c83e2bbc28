#include "compiler/syntax/build_tree.hpp"

#include <charconv>
#include <utility>

namespace famc::language {
namespace {

using Parser = famc_grammar::FamParser;

Statement::Kind kind_of(std::size_t keyword) {
  using enum Statement::Kind;
  switch (keyword) {
    case Parser::AXIS: return Axis;
    case Parser::DATA: return Data;
    case Parser::OPTION: return Option;
    case Parser::LET: return Let;
    case Parser::LATENT: return Latent;
    case Parser::PARAM: return Param;
    case Parser::OBSERVE: return Observe;
    case Parser::TARGET: return Target;
    case Parser::GUIDE: return Guide;
    case Parser::INIT: return Init;
    case Parser::EACH: return Each;
    case Parser::IMPORT: return Import;
    case Parser::DEF: return Def;
    case Parser::DISTRIBUTION: return Distribution;
    case Parser::RETURN: return Return;
    default: return Property;
  }
}

class Builder {
 public:
  Builder(const SourceFile& file, Diagnostics& diagnostics) : file_(&file), diagnostics_(&diagnostics) {}

  std::vector<Statement> lines(Parser::LinesContext* context) {
    std::vector<Statement> result;
    for (auto* line : context->statement()) {
      const Statement::Kind kind = kind_of(line->start->getType());
      if (kind != Statement::Kind::Axis) result.push_back(statement(line, kind));
      for (auto* item : line->axisItem()) {
        Statement& axis = result.emplace_back();
        axis.kind = kind;
        axis.keyword = name(line->start);
        axis.name = name(item->name());
        for (auto* size : item->expression()) axis.values.push_back(expression(size));
      }
    }
    return result;
  }

  Expression expression(Parser::ExpressionContext* context) {
    Expression left = sum(context->sum(0));
    if (context->operation == nullptr) return left;
    return binary(std::move(left), context->operation, sum(context->sum(1)));
  }

 private:
  Span span(antlr4::Token* first, antlr4::Token* last) const {
    return {file_, first->getStartIndex(), last->getStopIndex() + 1};
  }

  Name name(antlr4::Token* token) const {
    return {std::string(span(token, token).text()), span(token, token)};
  }

  Name name(antlr4::ParserRuleContext* context) const {
    Name result{"", span(context->start, context->stop)};
    result.text = result.span.text();
    std::erase_if(result.text, [](char c) { return c <= ' '; });
    return result;
  }

  static Expression make(Expression::Kind kind, Span where) {
    Expression result;
    result.kind = kind;
    result.span = where;
    return result;
  }

  Statement statement(Parser::StatementContext* context, Statement::Kind kind) {
    Statement result;
    result.kind = kind;
    result.name = result.keyword = name(context->start);
    if (auto* declared = context->name()) result.name = name(declared);
    if (auto* path = context->path()) result.name = name(path);
    if (auto* quoted = context->STRING()) {
      result.name = name(quoted->getSymbol());
      result.name.text = result.name.text.substr(1, result.name.text.size() - 2);
    }
    if (auto* axes = context->axes()) {
      for (auto* axis : axes->axisName()) result.axes.push_back(name(axis));
    }
    if (auto* annotation = context->annotation()) result.annotation = name(annotation->name());
    if (auto* support = context->support()) result.annotation = name(support->name());
    if (auto* parameters = context->parameters()) {
      for (auto* item : parameters->parameter()) result.parameters.push_back(parameter(item));
    }
    if (auto* block = context->block()) result.body = lines(block->lines());
    for (auto* value : context->expression()) result.values.push_back(expression(value));
    if (kind == Statement::Kind::Def && !result.values.empty()) {
      Statement& body = result.body.emplace_back();
      body.kind = Statement::Kind::Return;
      body.name = body.keyword = result.keyword;
      body.values.swap(result.values);
    }
    return result;
  }

  Parameter parameter(Parser::ParameterContext* context) {
    Parameter result;
    result.name = name(context->name());
    if (auto* annotation = context->annotation()) result.annotation = name(annotation->name());
    if (auto* fallback = context->expression()) result.fallback = expression(fallback);
    return result;
  }

  Expression binary(Expression left, antlr4::Token* operation, Expression right) const {
    Expression result = make(Expression::Kind::Binary, {file_, left.span.begin, right.span.end});
    result.name = name(operation);
    result.operands.push_back(std::move(left));
    result.operands.push_back(std::move(right));
    return result;
  }

  Expression sum(Parser::SumContext* context) {
    const auto terms = context->product();
    Expression result = product(terms[0]);
    for (std::size_t i = 1; i < terms.size(); ++i) {
      result = binary(std::move(result), context->operations[i - 1], product(terms[i]));
    }
    return result;
  }

  Expression product(Parser::ProductContext* context) {
    const auto factors = context->factor();
    Expression result = factor(factors[0]);
    for (std::size_t i = 1; i < factors.size(); ++i) {
      result = binary(std::move(result), context->operations[i - 1], factor(factors[i]));
    }
    return result;
  }

  Expression factor(Parser::FactorContext* context) {
    if (context->start->getType() == Parser::MINUS) {
      Expression result = make(Expression::Kind::Negate, span(context->start, context->stop));
      result.operands.push_back(factor(context->factor()));
      return result;
    }
    Expression result = atom(context->atom());
    if (context->children.size() == 1) return result;
    for (auto* brackets : context->lookup()) {
      Expression lookup = make(Expression::Kind::Lookup, span(context->start, brackets->stop));
      lookup.operands.push_back(std::move(result));
      for (auto* replacement : brackets->replacement()) {
        lookup.labels.push_back(name(replacement->path()));
        lookup.operands.push_back(expression(replacement->expression()));
      }
      result = std::move(lookup);
    }
    if (context->CARET() == nullptr) return result;
    return binary(std::move(result), context->CARET()->getSymbol(), factor(context->factor()));
  }

  Expression atom(Parser::AtomContext* context) {
    const Span whole = span(context->start, context->stop);
    if (context->start->getType() == Parser::NUMBER) return number(whole);
    if (context->start->getType() == Parser::LPAREN) {
      Expression result = expression(context->expression());
      result.span = whole;
      return result;
    }
    Expression result = make(Expression::Kind::Name, whole);
    result.name = name(context->path());
    if (auto* arguments = context->arguments()) {
      result.kind = Expression::Kind::Call;
      for (auto* argument : arguments->argument()) add_argument(result, argument->expression());
    }
    return result;
  }

  void add_argument(Expression& call, const std::vector<Parser::ExpressionContext*>& parts) {
    Name label;
    if (parts.size() == 2) {
      const Expression left = expression(parts.front());
      if (left.kind != Expression::Kind::Name) {
        diagnostics_->add({left.span, "expected an argument's name before '='", {"to compare, write '=='"}});
      }
      label = left.name;
    }
    call.labels.push_back(std::move(label));
    call.operands.push_back(expression(parts.back()));
  }

  Expression number(Span where) {
    Expression result = make(Expression::Kind::Number, where);
    const std::string_view text = where.text();
    if (std::from_chars(text.begin(), text.end(), result.number).ec != std::errc()) {
      diagnostics_->add({where, "this number is too large or too small to hold", {}});
    }
    return result;
  }

  const SourceFile* file_;
  Diagnostics* diagnostics_;
};

}  // namespace

std::vector<Statement> build_tree(Parser::LinesContext* lines, const SourceFile& file,
                                  Diagnostics& diagnostics) {
  return Builder(file, diagnostics).lines(lines);
}

Expression build_tree(Parser::ExpressionContext* expression, const SourceFile& file,
                      Diagnostics& diagnostics) {
  return Builder(file, diagnostics).expression(expression);
}

}  // namespace famc::language

#include "compiler/error.hpp"

#include <ranges>

namespace famc {

namespace {

/// It stands on both sides of an option. No text that famc accepts as UTF-8 holds this byte.
constexpr char mark = '\xff';
constexpr std::string_view indent = "\n  ";

std::string joined(const std::string& cause, const std::string& remedy) {
  return remedy.empty() ? cause : cause + std::string(indent) + remedy;
}

}  // namespace

std::string option(const std::string& name, const std::string& value) {
  return mark + name + ' ' + value + mark;
}

Phrase::Phrase(const std::string& text) {
  for (const auto range : std::views::split(text, mark)) {
    const std::string part(range.begin(), range.end());
    const std::size_t space = part.find(' ');
    if (parts.size() % 2 == 0 || space == std::string::npos) {
      parts.emplace_back(part);
    } else {
      parts.emplace_back(Option{part.substr(0, space), part.substr(space + 1)});
    }
  }
}

std::string Phrase::text(const std::function<std::string(const Option&)>& spell) const {
  std::string text;
  for (const auto& part : parts) {
    if (const Option* one = std::get_if<Option>(&part)) {
      text += spell ? spell(*one) : "--" + one->name + (one->value.empty() ? "" : " ") + one->value;
    } else {
      text += std::get<std::string>(part);
    }
  }
  return text;
}

std::string Phrase::marked() const {
  return text([](const Option& one) { return option(one.name, one.value); });
}

UserError::UserError(const std::string& message)
    : UserError(
          message.substr(0, message.find(indent)),
          message.substr(std::min(message.find(indent), message.size() - indent.size()) + indent.size())) {}

UserError::UserError(const std::string& cause, const std::string& remedy)
    : std::runtime_error(Phrase(joined(cause, remedy)).text()), cause(cause), remedy(remedy) {}

std::string UserError::marked() const { return joined(cause.marked(), remedy.marked()); }

}  // namespace famc

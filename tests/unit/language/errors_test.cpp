// Each file in tests/errors is a wrong program followed by its exact message, in lines that start with "#>".
// To refresh them:  FAMC_REFRESH=1 build/famc_tests --test-case='wrong programs*'

#include <doctest/doctest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <random>
#include <sstream>

#include "compiler/error.hpp"
#include "compiler/model/builtin_files.hpp"
#include "tests/unit/support/model_text.hpp"

namespace famc::language {
namespace {

/// Empty if the program is legal.
std::string message_of(const std::string& text, const Choices& choices = {}) {
  try {
    model_from(text, choices);
  } catch (const UserError& error) {
    return error.what();
  }
  return "";
}

std::string repeated(const std::string& text, int times) {
  std::string result;
  for (int i = 0; i < times; ++i) result += text;
  return result;
}

TEST_CASE("wrong programs give their exact messages") {
  const std::string set = "# --set ";
  for (const auto& entry : std::filesystem::directory_iterator("tests/errors")) {
    CAPTURE(entry.path().string());
    std::ifstream file(entry.path());
    std::string program;
    std::string expected;
    Choices choices;
    for (std::string line; std::getline(file, line);) {
      (line.starts_with("#>") ? expected : program) += line + "\n";
      if (!line.starts_with(set)) continue;
      const std::size_t equals = line.find('=');
      choices.settings.emplace_back(line.substr(set.size(), equals - set.size()), line.substr(equals + 1));
    }
    std::istringstream message(message_of(program, choices));
    std::string actual;
    for (std::string line; std::getline(message, line);) actual += "#> " + line + "\n";
    CHECK(!actual.empty());
    if (std::getenv("FAMC_REFRESH") != nullptr) {
      std::ofstream(entry.path()) << program << actual;
    } else {
      CHECK(actual == expected);
    }
  }
}

TEST_CASE("a model past a limit is refused by that limit") {
  std::string chain = "latent x0 ~ Normal(0, 1)\n";
  std::string options = "option x0 = 1\n";
  for (int i = 1; i < 3000; ++i) {
    chain += "let x" + std::to_string(i) + " = sin(x" + std::to_string(i - 1) + ")\n";
    options += "option x" + std::to_string(i) + " = x" + std::to_string(i - 1) + "\n";
  }
  const std::vector<std::pair<std::string, const char*>> cases = {
      {repeated("# padding\n", 30000), "bytes at most"},
      {"let x = " + repeated("(", 50000), "brackets may nest"},
      {repeated("each a {\n", 5000), "brackets may nest"},
      {"let x = " + repeated("-", 50000) + "1", "signs at most"},
      {"let x = " + repeated("-", 1900) + "1", "nests too deeply"},
      {options + "let y = x2999", "nests too deeply"},
      {chain, "operations deep"},
      {"def f(n) = where(n == 0, 1, f(n - 1) + f(n - 1))\nlet x = f(50)", "expands to more than"},
      {repeated("let\n", 100), "stopped after 20 errors"}};
  for (const auto& entry : cases) CHECK(message_of(entry.first) == doctest::Contains(entry.second));
}

TEST_CASE("an unknown model is refused with the nearest built-in one") {
  CHECK_THROWS_WITH_AS(load_sources("celij"), doctest::Contains("did you mean 'cellij'?"), UserError);
  CHECK_THROWS_WITH_AS(load_sources("tests"), doctest::Contains("the built-in models are"), UserError);
}

/// Words, and every other character on its own. Comments are left out, as changing one tests nothing.
std::vector<std::string> pieces_of(std::string_view text) {
  const auto in_word = [](char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; };
  std::vector<std::string> pieces;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '#') i = text.find('\n', i);
    if (i > 0 && in_word(text[i]) && in_word(text[i - 1])) {
      pieces.back() += text[i];
    } else {
      pieces.emplace_back(1, text[i]);
    }
  }
  return pieces;
}

TEST_CASE("a mutated model either elaborates or raises a UserError") {
  const std::vector<std::vector<std::string>> seeds = {
      pieces_of(builtin_files().at("models/cellij.fam")), pieces_of(builtin_files().at("models/pmf_grn.fam")),
      pieces_of(
          "axis s, b\naxis k = 2\naxis j = k\ndata g[s] : b\ndata y[s, k] default 0\noption o = P(k)\n"
          "def P(per: axis, c = 1) {\nparam t[per] : positive = c\nlatent r[...] ~ D(0, t)\nguide r = Point\n"
          "return SpikeSlab(sigmoid(r), t)\n}\ndistribution D(m, v: positive) on real {\nlet u = normal()\n"
          "log_density(x) = -abs(x - m) / v\nmean = m\ndraw = u\n}\nlatent w[b, k] ~ o\ninit w.r = 1\n"
          "target += sum(b, w * w[k = j])^2\nlet z = log1p(y)\nobserve z ~ D(w[b = g], sd(s, y)) weight "
          "2\n")};
  std::mt19937 random(1);
  const auto below = [&](std::size_t n) { return random() % n; };
  int legal = 0;
  constexpr int trials = 600;
  for (int trial = 0; trial < trials; ++trial) {
    std::vector<std::string> pieces = seeds[below(seeds.size())];
    for (std::size_t change = below(3); change < 3; ++change) {
      std::string& piece = pieces[below(pieces.size())];
      const std::string other = pieces[below(pieces.size())];
      switch (below(8)) {
        case 0: piece.clear(); break;
        case 1: piece += other; break;
        case 2: piece = std::string(1, static_cast<char>(below(256))); break;
        default:
          // A word for a word usually parses, and so reaches the later stages.
          if (!piece.empty() && !other.empty() && piece[0] >= 'A' && other[0] >= 'A') piece = other;
      }
    }
    std::string text;
    for (const std::string& piece : pieces) text += piece;
    CAPTURE(text);
    const std::string message = message_of(text);
    legal += static_cast<int>(message.empty());
    CHECK((message.empty() || message.starts_with("model.fam:")));
  }
  CHECK(legal > 0);
  CHECK(legal < trials);
}

}  // namespace
}  // namespace famc::language

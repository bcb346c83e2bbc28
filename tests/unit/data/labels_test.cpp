#include <algorithm>
#include <random>

#include "runtime/data/labels/match.hpp"
#include "tests/unit/data/files.hpp"

namespace famc::testing {
namespace {

using Names = std::vector<std::string>;
using Pairs = std::vector<std::pair<std::string, std::string>>;
using Places = std::vector<std::int32_t>;

/// The column after merging, with a row for each of `rows`.
Names merged(const Names& rows, const Names& known = {}) {
  TextColumn column;
  for (const std::string& row : rows) column.add(row);
  Names notes;
  const std::size_t before = column.names.size();
  merge_spellings(column.names, column.codes, notes, std::vector<LabelList>{known});
  CHECK(notes.size() == (column.names.size() < before ? 1 : 0));
  return column.expanded();
}

TEST_CASE("respellings match either way round, and are reported") {
  for (const auto& [one, other] : Pairs{{"Actb", "ACTB"},
                                        {"P.0", "P-0"},
                                        {"P_0", "P 0"},
                                        {"X5B", "5B"},
                                        {"X070", "70"},
                                        {"070", "70"},
                                        {"70.0", "70"},
                                        {"X70.0", "70-0"},
                                        {"ER..1.", "ER+(1)"},
                                        {" day  1 ", "day 1"},
                                        {"day\u00a01", "day 1"},
                                        {"\u200bS1", "S1"},
                                        {"Jose\u0301", "JOS\u00c9"},
                                        {"5 \u00b5M", "5 \u03bcM"},
                                        {"NKX2\u20131", "NKX2-1"},
                                        {"ENSG00000141510.17", "ENSG00000141510"},
                                        {"ENSMUSG00000059552.3", "ENSMUSG00000059552.14"},
                                        {"AAACATACAACCAC-1", "AAACATACAACCAC"},
                                        {"AAACATACAACCAC.1", "AAACATACAACCAC-1"}}) {
    CAPTURE(one);
    for (const auto& [own, known] : Pairs{{one, other}, {other, one}}) {
      const LabelMatch match = match_labels(Names{"new", own, "same"}, Names{"same", "old", known});
      CHECK(match.places == Places{-1, 2, 0});
      CHECK(match.count == 2);
      check_has(match.note, "1 label matched in another spelling");
    }
    CHECK(hash_of_spellings(one) == hash_of_spellings(other));
  }
}

TEST_CASE("different things do not match") {
  for (const auto& [one, other] : Pairs{{"CD4+", "CD4-"},
                                        {"CD4+T", "CD4-T"},
                                        {"<50", ">50"},
                                        {"+/-", "-/+"},
                                        {"-1", "1"},
                                        {"10.10", "10.1"},
                                        {"1.1", "11"},
                                        {"MT-TP", "MTTP"},
                                        {"TP53-1", "TP53"},
                                        {"AC004556.1", "AC004556.3"},
                                        {"XIST", "IST"},
                                        {"AAACATACAACCAC-2", "AAACATACAACCAC"},
                                        {"AAACATACAACCAC-2", "AAACATACAACCAC-1"}}) {
    CAPTURE(one);
    const LabelMatch match = match_labels(Names{one}, Names{other});
    CHECK(match.places == Places{-1});
    CHECK(match.note.empty());
    CHECK(merged({one, other}) == Names{one, other});
  }
}

TEST_CASE("a respelling must be one to one") {
  const LabelMatch match = match_labels(Names{"p_1", "q_1"}, Names{"p-1", "p.1", "q-1"});
  CHECK(match.places == Places{-1, 2});
  CHECK(match.ambiguous == Names{"p_1"});
  CHECK(match_labels(Names{"Ab", "AB"}, Names{"ab"}).ambiguous == Names{"Ab", "AB"});
  CHECK(match_labels(Names{"Ab", "AB"}, Names{"AB"}).places == Places{-1, 0});
  CHECK(match_labels(Names{"a", "b"}, Names{"A", "B", "B"}).repeated == 1);
  CHECK(!match_labels(Names{"a"}, Names{"a", "B", "B"}).repeated);
}

TEST_CASE("letter case counts where the lists show that it does") {
  const Names genes = {"Dl", "dl", "H", "h", "cad"};
  const LabelMatch match = match_labels(Names{"Dl", "h", "Cad"}, genes);
  CHECK(match.places == Places{0, 3, -1});
  CHECK(match.ambiguous.empty());
  CHECK(merged({"Dl", "dl", "dl ", "Cad", "cad"}, genes) == Names{"Dl", "dl", "dl", "Cad", "cad"});
  CHECK(merged({"Oslo.", "Oslo", "Lima"}) == Names{"Oslo", "Oslo", "Lima"});
  CHECK(merged({"AA", "Aa", "aa", " aa"}) == Names{"AA", "Aa", "aa", "aa"});
  CHECK(merged({"wt", "KO", "WT", "WT", "ko ", "KO"}) == Names{"WT", "KO", "WT", "WT", "KO", "KO"});
}

TEST_CASE("shuffled and respelt labels find their own places") {
  std::mt19937 random(5);
  for (int trial = 0; trial < 20; ++trial) {
    Names known;
    for (int i = 0; i < 60; ++i) known.push_back(fmt::format("{}b-{}", i % 7, i));
    Places expected;
    for (std::int32_t i = -10; i < 45; ++i) expected.push_back(std::max(i, -1));
    std::ranges::shuffle(expected, random);
    Names labels;
    for (const std::int32_t place : expected) {
      std::string label = place < 0 ? fmt::format("0b-{}", 100 + labels.size()) : known[place];
      if (random() % 2 == 0) std::ranges::replace(label, 'b', 'B');
      if (random() % 2 == 0) std::ranges::replace(label.insert(0, "X"), '-', '.');
      labels.push_back(random() % 2 == 0 ? label + " " : label);
    }
    CHECK(match_labels(labels, known).places == expected);
  }
}

}  // namespace
}  // namespace famc::testing

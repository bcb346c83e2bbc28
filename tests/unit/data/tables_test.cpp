#include <random>

#include "runtime/data/text/lines.hpp"
#include "tests/unit/data/files.hpp"

namespace famc::testing {
namespace {

std::string read(const std::string& text, const std::string& selector = "", const Wanted& wanted = a_matrix) {
  const Folder folder;
  return shown(read_array(folder.write("table.CSV", text) + ":" + selector, wanted));
}

std::string table_refusal(const std::string& text, const std::string& selector = "",
                          const Wanted& wanted = a_matrix) {
  return refusal_of([&] { read(text, selector, wanted); });
}

TEST_CASE("a table gives the same matrix however it was saved") {
  for (const std::string text : {
           "id,a,b\ns1,1.5,-2\ns2,NA,4\n",
           "id\ta\tb\r\ns1\t1.5\t-2\r\ns2\t\t4\r\n",
           "id|a|b\rs1|1.5|-2\rs2|NaN|4",
           "id;a;b\ns1;1,5;-2\ns2;#N/A;4\n",
           "id,a,b\ns1,\"1,5\",-2\ns2,,4\n",
           "\xEF\xBB\xBF\"\",\"a\",\"b\"\n\"s1\",\"1.5\",\"-2\"\n\"s2\",\"NA\",\"4\"\n",
           "\"a\" \"b\"\n\"s1\" 1.5 -2\n\"s2\" NA 4\n",
           "      a   b\ns1  1.5  -2\ns2   NA   4\n",
           "a\tb\ns1\t1.5\t-2\ns2\tNA\t4\n",
           "id, a , b\ns1, 15e-1, -2.0\n s2 , n/a, +4\n",
           "id,a,b,\ns1,1.5,-2,\ns2,NA,4,\n",
           "id,a,b\ns1,1.5,-2,\ns2,NA,4,\n",
           "id,a,b,\ns1,1.5,-2\ns2,NA,4\n",
           "\n\nid,a,b\n\ns1,1.5,-2\n,,\n   \n# a remark\ns2,NA,4\n,,\n\n",
           "# made by \"x, y, z\n# on a Monday\nid,a,b\ns1,1.5,-2\ns2,NA,4\n",
           "# Constructed from biom file\n#OTU ID\ta\tb\ns1\t1.5\t-2\ns2\tNA\t4\n",
           "Table S1\n\nid,a,b\ns1,1.5,-2\ns2,NA,4\n",
           "Table S1,,\nExported,2024,\n,,\nid,a,b\ns1,1.5,-2\ns2,NA,4\n",
           "Exported,today\nid,a,b\ns1,1.5,-2\ns2,NA,4\n",
           "sep=;\nid;a;b\ns1;1.5;-2\ns2;NA;4\n",
           "a,b,name\n1.5,-2,s1\nNA,4,s2\n",
       }) {
    CAPTURE(text);
    CHECK(read(text) == "s1 s2 | a b | 1.5 -2 nan 4");
  }
}

TEST_CASE("labels are kept whole") {
  const std::string longest(200, 'x');
  CHECK(read("id,\"a, \"\"b\"\"\",é/ü\n\"two\nlines\",1,2\n#3 5\" x,3,4\nNA,5,6\n" + longest + ",7,8\n") ==
        "two\nlines #3 5\" x NA " + longest + " | a, \"b\" é/ü | 1 2 3 4 5 6 7 8");
  CHECK(read("otu,a\nk;p;c,1\nk;p;d,2\n") == "k;p;c k;p;d | a | 1 2");
}

TEST_CASE("a first column of numbers is labels unless it is named and repeats or has fractions") {
  CHECK(read("x,y\n7157,1\n672,2\n") == "7157 672 | y | 1 2");
  CHECK(read(",y\n1,1\n1,2\n") == "1 1 | y | 1 2");
  CHECK(read("x,y\n3,1\n3,2\n") == "1 2 | x y | 3 1 3 2");
  CHECK(read("x,y\n0.5,1\n1.5,2\n") == "1 2 | x y | 0.5 1 1.5 2");
  CHECK(read("sample_id,y\n10.10,1\n10.1,2\n") == "10.10 10.1 | y | 1 2");
}

TEST_CASE("a first row of numbers is a header only where something shows it") {
  CHECK(read("gene,0,6\nA,1,2\nB,3,4\n") == "A B | 0 6 | 1 2 3 4");
  CHECK(read(",0,6\nA,1,2\nB,3,4\n") == "A B | 0 6 | 1 2 3 4");
  CHECK(read("0,1,2\n.5,1,2\n") == "1 | 0 1 2 | 0.5 1 2");
  CHECK(read("s1,0,6\ns2,1,2\n") == "s1 s2 | 2 3 | 0 6 1 2");
  CHECK(read("1.5 2\n3 4\n") == "1 2 | 1 2 | 1.5 2 3 4");
  check_has(table_refusal("Actb,3,7\nGapdh,1,2\n"), "line 1: this line could be a header or a row of data");
}

TEST_CASE("a faulty or ambiguous table is refused with its place") {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", "the file is empty"},
      {"id,a,b\n", "no rows of data"},
      {"id:a:b\ns1:1:2\ns2:3:4\n", "no columns of data; the first line is 'id:a:b'"},
      {"id,a,b\ns1,1,2\ns2,3\ns3,5,6\n", "line 3: this row has 2 fields where the table has 3"},
      {"id a b\r\ns1 1 2\r\ns2 3\r\ns3 5 6\r\n", "line 3: this row has 2 fields"},
      {"id,a,b\ns1,1,2\ns2,3,4,5\ns3,5,6\n", "line 3: this row has 4 fields"},
      {"id,a,b\n\ns1,1,2\ns2,3,<0.1\n", "line 4, column 3 ('b'): '<0.1' is not a number"},
      {"id,a,b\n,mg,mg\ns1,1,2\ns2,3,4\n", "holds units"},
      {"id,a,b\ns1,x,2\ns2,y,4\n", "this column holds text"},
      {"id,a,,c\ns1,1,2,3\ns2,4,5,6\n",
       "line 1: this line cannot be the header, because column 3 has no name"},
      {"a,b,\ns1,1,2\ns2,3,4\n", "column 3 has no name"},
      {"id,a\ns1,1,2,3\ns2,4,5,6\n", "it has 2 fields where the rows below have 4"},
      {"id\ta\ns1\t1,234\ns2\t17\n", "line 2, column 2 ('a'): the comma in '1,234' could be a decimal mark"},
      {"id;a\ns1;1,5\ns2;1.234\n", "'1,5' has a comma, but line 3 has a number with a point"},
      {"id,a\n\"s1,1\ns2,2\ns3,3\n", "line 2"},
      {"id,a\ns0,0\n\"s1,1\n\"s2\",2\ns3,3\n", "line 3, column 1 ('id'): a quote is never closed"},
      {"id,a\ns1,1\n,2\n", "line 3: this row has no label"},
      {"id,a\ns1,1\ns2,2\nTotal,3\n", "line 4: the last row, 'Total', looks like a total"},
      {"id,a\ncaf\xE9,1\n", "'caf\\xe9' is not UTF-8"},
      {std::string("\xFF\xFEi\0d\0", 6), "UTF-8"},
  };
  for (const auto& [text, message] : cases) check_has(table_refusal(text), message);
}

TEST_CASE("selectors pick columns by name, number or range") {
  const std::string text = "id,site,age,\"weight, kg\",batch\ns1,x,30,70,2\ns2,y,NA,80,1\ns3,NA,50,90,2\n";
  const Wanted column = {.axes = {"sample"}};
  const Wanted labels = {.axes = {"sample"}, .labels = true};
  CHECK(read(text, "age", column) == "s1 s2 s3 | 30 nan 50");
  CHECK(read(text, "weight, kg", column) == "s1 s2 s3 | 70 80 90");
  CHECK(read(text, "5,Age") == "s1 s2 s3 | batch age | 2 30 1 nan 2 50");
  CHECK(read(text, "4-") == "s1 s2 s3 | weight, kg batch | 70 2 80 1 90 2");
  CHECK(read(text, "site", labels) == "s1 s2 s3 | x y | 0 1 -1");
  CHECK(read(text, "batch", labels) == "s1 s2 s3 | 2 1 | 0 1 0");
  check_has(table_refusal(text, "height", column), "no column 'height'\n  the columns are 'id', 'site'");
  check_has(table_refusal(text, "3-5", column), "one column is needed");
  check_has(table_refusal(text, "3-9"), "not among the table's 5");
}

TEST_CASE("a scalar is a number or a file that holds one") {
  CHECK(shown(read_array("2.5", {})) == "2.5");
  CHECK(read("2.5\n", "", {}) == "2.5");
  CHECK(read("dose\n2.5\n", "", {}) == "2.5");
  check_has(table_refusal("id,a\ns1,1\ns2,2\n", "", {}), "a single number is needed");
}

TEST_CASE("long tables") {
  const std::string text = "who,note,what,level\ns1,x,a,1\ns2,y,b,2\ns1,z,b,NA\n";
  const Wanted edges = {.axes = a_matrix.axes, .absent = 0};
  CHECK(read(text, "sample=who,feature=what,level") == "s1 s2 | a b | 1 nan nan 2");
  CHECK(read(text, "feature=1,sample=3,4", edges) == "a b | s1 s2 | 1 0 nan 2");
  CHECK(read(text, "sample=who,feature=what", edges) == "s1 s2 | a b | 1 1 0 1");
  CHECK(read("feature,sample,value\na,s1,1\na,s2,2\n") == "s1 s2 | a | 1 2");
  CHECK(read("i,j,k,v\na,b,c,1\na,d,e,2\n", "", {.axes = {"i", "j", "k"}, .absent = 9}) ==
        "a | b d | c e | 1 9 9 2");
  CHECK(read("A\tx\nA\ty\nB\tx\n", "sample=1,feature=2", edges) == "A B | x y | 1 1 1 0");
  check_has(table_refusal(text + "s2,w,b,5\n", "sample=who,feature=what,level"),
            "line 3 and line 5 both give sample 's2' and feature 'b'");
  check_has(table_refusal(text, "sample=who,level"), "no column is given for the axis 'feature'");
  check_has(table_refusal(text, "cell=who,feature=what"), "no axis 'cell'");
}

TEST_CASE("gene sets") {
  const Folder folder;
  CHECK(shown(read_array(folder.write("a.GMT", "one\t\tA\tB\tA\t\r\ntwo\turl\tC\tB\n"), a_matrix)) ==
        "one two | A B C | 1 1 0 0 1 1");
  check_has(refusal_of([&] { read_array(folder.write("b.gmt", "one,url,A\n"), a_matrix); }),
            "line 1: a set needs");
}

TEST_CASE("lines do not depend on where blocks end") {
  std::mt19937 random(1);
  const std::vector<std::string> endings = {"\n", "\r\n", "\r"};
  std::string text = std::string(4090, 'x') + "\n";
  std::vector<std::pair<std::string, std::int64_t>> expected = {{std::string(4090, 'x'), 1}};
  for (std::int64_t number = 2; number < 3000; ++number) {
    const bool spans_two = random() % 4 == 0;
    expected.emplace_back(fmt::format(",{}{}", spans_two ? "\"a\"\"\nb\"," : "", random() % 1000), number);
    text += expected.back().first + endings[random() % 3];
    number += spans_two ? 1 : 0;
  }
  const Folder folder;
  for (const std::size_t block_bytes : {1, 7, 64, 501, 100'000}) {
    std::vector<std::pair<std::string, std::int64_t>> found;
    for (LineReader lines(folder.write("a", text), nullptr, block_bytes); !lines.block().empty();
         lines.advance()) {
      for (const Line& line : lines.block()) found.emplace_back(line.text, line.number);
    }
    CHECK(found == expected);
  }
}

TEST_CASE("numbers are read to the nearest float") {
  std::mt19937 random(2);
  std::string text = "id,x\n";
  std::vector<float> expected;
  for (int row = 0; row < 3000; ++row) {
    const double value =
        std::ldexp(std::normal_distribution<double>()(random), static_cast<int>(random() % 80) - 30);
    const std::string field =
        row % 2 == 0 ? fmt::format("{:.0f}", value) : fmt::format("{:.{}g}", value, row % 17 + 1);
    text += fmt::format("s{},{},\n", row, field);
    expected.push_back(std::stof(field));
  }
  const Folder folder;
  CHECK(read_array(folder.write("a.csv", text), a_matrix).dense == expected);
}

}  // namespace
}  // namespace famc::testing

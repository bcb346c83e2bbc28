#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <random>

#include "runtime/data/problem.hpp"
#include "tests/unit/data/files.hpp"

namespace famc::testing {
namespace {

struct Sample {
  std::string name;
  std::string text;
  std::string selector;
};

const std::vector<Sample> samples = {
    {"a.csv", "Title,,\n# remark\n\"\",a,\"b \"\"c\"\"\"\r\ns1,1.5,-2\r\n\"s\n2\",NA,4e3\r\ns3,0,0\r\n", ""},
    {"a.tsv", "a\tb\tc\ns1\t1,5\t2\t\ns2\t3\t4\tTRUE\n", "3-"},
    {"a.txt", "1 2 3\n1 5 6\n7 8 9\n", ""},
    {"a.csv", "sample;feature;value\ns1;a;1\ns2;a;2\ns2;b;0\n", ""},
    {"a.csv", "x,y,z\ns1,a,1\ns2,a,2\n", "sample=1,feature=y"},
    {"a.gmt", "s1\turl\ta\tb\ns2\t\tb\n", ""},
    {"a.mtx", "%%MatrixMarket matrix coordinate real symmetric\n%\n3 3 2\n2 1 1.5\n3 3 4\n", ""},
    {"a.mtx", "%%MatrixMarket matrix array integer skew-symmetric\n3 3\n1\n2\n3\n", ""},
};

std::string mutated(std::string text, std::mt19937& random) {
  static const std::vector<std::string> pieces = {",", ";", "\t", " ",  "\n", "\r", "\"",  "#",    "%",
                                                  "-", ".", "0",  "19", "e",  "NA", "inf", "\xC3", {'\0'}};
  for (std::size_t edits = 1 + random() % 5; edits > 0; --edits) {
    const std::size_t at = random() % (text.size() + 1);
    switch (random() % 8) {
      case 0: text.resize(at); break;
      case 1: text.erase(0, at); break;
      case 2: text.insert(random() % (text.size() + 1), text.substr(at, random() % 20)); break;
      case 3:
      case 4: text.erase(at, random() % 4); break;
      default: text.insert(at, pieces[random() % pieces.size()]);
    }
  }
  return text;
}

/// FAMC_MUTATIONS lengthens the run, for use under sanitizers.
int trials(int usual) {
  const char* asked = std::getenv("FAMC_MUTATIONS");
  return asked == nullptr ? usual : std::stoi(asked);
}

bool is_well_formed(const LabelledArray& array, std::size_t rank) {
  std::size_t entries = 1;
  for (const Dimension& dimension : array.dimensions) entries *= dimension.labels.size();
  const auto size = [&](int side) { return array.dimensions[side].labels.size(); };
  if (!array.codes.empty()) {
    return array.codes.size() == size(0) && std::cmp_less(std::ranges::max(array.codes), size(1));
  }
  if (array.dimensions.size() != rank) return false;
  if (!array.sparse) return array.dense.size() == entries;
  const auto& [offsets, columns, values] = *array.sparse;
  return !find_fault_in_offsets(offsets, size(0), columns.size(), values.size()) &&
         !find_fault_in_indices(columns, size(1));
}

TEST_CASE("a mutated file gives a well-formed array or a UserError") {
  const std::vector<Wanted> shapes = {a_matrix,
                                      {.axes = a_matrix.axes, .absent = 0},
                                      {.axes = {"sample"}},
                                      {.axes = {"sample"}, .labels = true},
                                      {}};
  const Folder folder;
  std::mt19937 random(4);
  int accepted = 0;
  const int count = trials(4000);
  for (int trial = 0; trial < count; ++trial) {
    const Sample& sample = samples[trial % samples.size()];
    const std::string text = mutated(sample.text, random);
    const std::string selector = random() % 8 == 0 ? mutated(sample.selector, random) : sample.selector;
    const Wanted& wanted = shapes[random() % 2 == 0 ? 0 : random() % shapes.size()];
    CAPTURE(text);
    CAPTURE(selector);
    refusal_of([&] {
      const LabelledArray array = read_array(folder.write(sample.name, text) + ":" + selector, wanted);
      REQUIRE(is_well_formed(array, wanted.axes.size()));
      ++accepted;
    });
  }
  CHECK(accepted > count / 20);
}

TEST_CASE("mutated files bind to finite arrays of the axes' sizes or give a UserError") {
  const Sources sources = sources_from_text("model.fam",
                                            "axis sample, feature, batch\ndata x[sample, feature]\ndata "
                                            "y[sample, feature]\ndata p[sample, feature] default 1\n"
                                            "data group[sample] : batch\nparam m[batch]\nobserve x ~ "
                                            "Normal(p, 1)\nobserve y ~ Normal(m[batch = group], 1)");
  const Folder folder;
  std::mt19937 random(5);
  int accepted = 0;
  const int count = trials(3000) / 10;
  for (int trial = 0; trial < count; ++trial) {
    Inputs options{.drop_incomplete = {"sample"}};
    for (const std::string name : {"x", "y", "p", "group"}) {
      const Sample sample =
          name == "group" ? Sample{"g", "id,g\ns1,u\ns2,v\ns3,NA\n", ""} : samples[random() % 2 * 3];
      const std::string text = random() % 3 == 0 ? mutated(sample.text, random) : sample.text;
      options.bindings.emplace_back(name, folder.write(name, text));
    }
    refusal_of([&] {
      const Dataset data = load_problem(sources, {}, options).data;
      for (int input = 0; input < 3; ++input) {
        REQUIRE(data.arrays[input].dense.size() == data.labels[0].size() * data.labels[1].size());
        REQUIRE(
            std::ranges::all_of(data.arrays[input].dense, [](float value) { return std::isfinite(value); }));
      }
      REQUIRE(std::ranges::min(data.arrays[3].codes) >= 0);
      REQUIRE(std::ranges::max(data.arrays[3].codes) + 1 == std::ssize(data.labels[2]));
      ++accepted;
    });
  }
  CHECK(accepted > count / 20);
}

}  // namespace
}  // namespace famc::testing

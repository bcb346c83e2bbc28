#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "runtime/data/problem.hpp"
#include "tests/unit/data/files.hpp"

namespace famc::testing {
namespace {

using Names = std::vector<std::string>;
/// NAME, with a selector after a colon if there is one, and the file's text.
using Files = std::vector<std::pair<std::string, std::string>>;

constexpr const char* views = R"(
axis sample
axis factor = 2
axis factor2 = factor
latent z[sample, factor] ~ Normal(0, 1)
each view {
  axis feature
  data y[sample, feature]
  data prior[feature, factor] default 0.5
  latent w[feature, factor] ~ Normal(prior, 1)
  observe y ~ Normal(sum(factor, z * w), 1)
})";

constexpr const char* network = R"(
axis cell, gene, tf
data y[cell, gene]
data network[gene, tf] default 0
latent activity[cell, tf] ~ Normal(0, 1)
observe y ~ Normal(sum(tf, activity * network), 1))";

constexpr const char* grouped = R"(
axis sample, feature, batch
data y[sample, feature]
data age[sample]
data group[sample] : batch
data spare[sample]
latent level[batch] ~ Normal(0, 1)
observe y ~ Normal(age + level[batch = group], 1))";

Problem load(const std::string& model, const Files& files, Inputs options = {}) {
  const Folder folder;
  for (const auto& [target, text] : files) {
    const std::size_t colon = std::min(target.find(':'), target.size());
    const std::string name = target.substr(0, colon);
    const auto same = std::ranges::find(files, text, &Files::value_type::second);
    const std::string file = colon < target.size() ? fmt::format("shared{}", same - files.begin()) : name;
    options.bindings.emplace_back(name, folder.write(file + ".csv", text) + target.substr(colon));
  }
  return load_problem(sources_from_text("model.fam", model), {}, options);
}

std::string refusal(const std::string& model, const Files& files, const Inputs& options = {}) {
  return refusal_of([&] { load(model, files, options); });
}

std::size_t index_of(const Problem& problem, const std::string& name) {
  return std::ranges::find(problem.model.inputs, name, &Input::name) - problem.model.inputs.begin();
}

/// An input as `shown` writes it, with `nan` where it is missing.
std::string bound(const Problem& problem, const std::string& name) {
  const Input& input = problem.model.inputs.at(index_of(problem, name));
  const Array& array = problem.data.arrays[index_of(problem, name)];
  LabelledArray result{.codes = array.codes};
  for (const Axis axis : input.axes) result.dimensions.push_back({.labels = problem.data.labels[axis]});
  if (input.label_axis != no_axis)
    result.dimensions.push_back({.labels = problem.data.labels[input.label_axis]});
  result.dense = array.sparse ? to_dense(*array.sparse, result.dimensions[1].labels.size()) : array.dense;
  for (std::size_t i = 0; i < result.dense.size(); ++i) {
    bool missing = std::ranges::binary_search(array.missing.holes, static_cast<std::int64_t>(i));
    for (std::size_t rest = i, side = array.missing.present.size(); side-- > 0;) {
      const std::size_t size = result.dimensions[side].labels.size();
      missing =
          missing || (!array.missing.present[side].empty() && array.missing.present[side][rest % size] == 0);
      rest /= size;
    }
    if (missing && result.dense.own()[i] == 0) result.dense.own()[i] = not_available;
  }
  return shown(result);
}

TEST_CASE("views take the union of their samples, and what one lacks is missing") {
  const Problem problem = load(views, {{"a", ",f,g,h\ns2,1,NA,NA\ns1,3,4,NA\n"}, {"b", ",k\ns3,5\ns2,0\n"}});
  CHECK(bound(problem, "a.y") == "s2 s1 s3 | f g h | 1 nan nan 3 4 nan nan nan nan");
  CHECK(bound(problem, "b.y") == "s2 s1 s3 | k | 0 nan 5");
  CHECK(bound(problem, "b.prior") == "k | factor1 factor2 | 0.5 0.5");
  const Missing& missing = problem.data.arrays[index_of(problem, "a.y")].missing;
  CHECK(missing.present == std::vector<std::vector<std::uint8_t>>{{1, 1, 0}, {1, 1, 0}});
  CHECK(missing.holes == std::vector<std::int64_t>{1});
  CHECK(problem.data.labels[2] == Names{"factor1", "factor2"});
  CHECK(problem.model.graph->size(0) == 3);
  check_has(describe_inputs(problem.inputs), "sample: its 2 rows ('s3', 's2'); it lacks 1 of the axis's 3");
  check_has(describe_inputs(problem.inputs), "66.7% missing");
}

TEST_CASE("shuffling, transposing and storage change no label's value") {
  std::mt19937 random(3);
  for (int trial = 0; trial < 16; ++trial) {
    constexpr int samples = 80;
    constexpr int features = 60;
    const double density = trial % 2 == 0 ? 0.05 : 0.7;
    std::vector<float> values(std::size_t{samples} * features);
    for (float& value : values) {
      value = std::bernoulli_distribution(density)(random) ? static_cast<float>(1 + random() % 9) : 0;
      if (random() % 50 == 0) value = not_available;
    }
    std::vector<int> rows(samples);
    std::iota(rows.begin(), rows.end(), 0);
    std::string first = ",only\n";
    for (const int row : rows) first += fmt::format("s{},1\n", row);
    std::ranges::shuffle(rows, random);
    for (int lacking = 0; lacking < 5; ++lacking, rows.pop_back()) {
      std::fill_n(values.begin() + rows.back() * features, features, not_available);
    }
    const bool turned = trial % 4 < 2;
    const auto label = [&](bool sample, int i) {
      return sample ? fmt::format("s{}", rows[i]) : fmt::format("f{}", i);
    };
    const int height = turned ? features : static_cast<int>(rows.size());
    const int width = turned ? static_cast<int>(rows.size()) : features;
    std::string text;
    for (int j = 0; j < width; ++j) text += "," + label(turned, j);
    for (int i = 0; i < height; ++i) {
      text += "\n" + label(!turned, i);
      for (int j = 0; j < width; ++j)
        text += fmt::format(",{}", values[rows[turned ? j : i] * features + (turned ? i : j)]);
    }
    const Problem problem = load(views, {{"a", first}, {"b", text}});
    CHECK(bound(problem, "b.y").ends_with(fmt::format("f59 | {}", fmt::join(values, " "))));
    CHECK(problem.data.arrays[index_of(problem, "b.y")].sparse.has_value() == (density < 0.1));
  }
}

TEST_CASE("orientation") {
  const std::string by_cell = ",g1,g2,g3\nc1,1,2,3\nc2,4,5,6\n";
  const std::string by_gene = ",c1,c2\ng1,1,4\ng2,2,5\ng3,3,6\n";
  const std::string expression = "c1 c2 | g1 g2 g3 | 1 2 3 4 5 6";

  SUBCASE("comes from the count of matches, although a TF is a gene too") {
    for (const std::string& y : {by_cell, by_gene}) {
      for (const char* edges :
           {",g1,other\ng2,1,NA\ng9,1,1\ng3,0,2\n", ",g2,g9,g3\ng1,1,1,0\nother,NA,1,2\n"}) {
        const Problem problem = load(network, {{"y", y}, {"network", edges}});
        CHECK(bound(problem, "y") == expression);
        CHECK(bound(problem, "network") == "g1 g2 g3 | g1 other | 0 0 1 0 0 2");
        check_has(problem.inputs[0].orientation, "the labels: 2 match");
      }
    }
  }
  SUBCASE("turns any number of views together") {
    for (const int count : {2, 14}) {
      Files files = {{"a", by_gene}};
      for (int view = 1; view < count; ++view)
        files.emplace_back(fmt::format("v{}", view), fmt::format(",c2,c1\nm{},1,0\n", view));
      CHECK(bound(load(views, files), "a.y") == expression);
    }
  }
  SUBCASE("is not overturned by views that share their features' names") {
    const Problem problem = load(views, {{"a", by_cell}, {"b", by_cell}});
    CHECK(bound(problem, "b.y") == expression);
    check_has(problem.inputs[0].orientation, "the columns' labels match too");
    CHECK(bound(load(views, {{"a", by_gene}, {"b", by_gene}}, {.transposes = {"a"}}), "b.y") == expression);
  }
  SUBCASE("is not overturned by one stray match") {
    std::string header = ",TP53";
    std::string row = ",0";
    for (int i = 0; i < 30; ++i, row += ",0") header += fmt::format(",g{}", i);
    check_has(refusal(views, {{"a", header + "\ns1" + row}, {"b", ",TP53\nt1,1\n"}}),
              "if both files are the other way round");
  }
  SUBCASE("can be pinned against the labels") {
    const Files files = {{"a", by_gene}, {"b", ",c1,c2\ng1,0,1\n"}};
    CHECK(bound(load(views, files), "a.y") == expression);
    CHECK(bound(load(views, files, {.transposes = {"a=no"}}), "b.y") ==
          "g1 g2 g3 | c1 c2 | 0 1 nan nan nan nan");
  }
  SUBCASE("falls back on rows, and says so") {
    check_has(load(views, {{"a", by_gene}}).inputs[0].orientation,
              "nothing but the rule that rows come first");
    CHECK(bound(load(views, {{"a", by_gene}}, {.transposes = {"a"}}), "a.y") == expression);
    check_has(refusal(views, {{"a", by_gene}}, {.transposes = {"b"}}), "no data have that name");
  }
}

TEST_CASE("no overlap is refused with names from both sides") {
  const std::string message =
      refusal(network, {{"y", ",Actb,Gapdh\nc1,1,2\n"}, {"network", ",t\nENSG01,1\nENSG02,1\n"}});
  for (const char* part : {"'Actb', 'Gapdh'", "'ENSG01', 'ENSG02'", "same kind of name"})
    check_has(message, part);
  check_has(refusal(views, {{"a", ",f\ns1,1\n"}, {"b", ",g\nt1,1\n"}}), "no label of 'sample' is common");
}

TEST_CASE("other data must cover the observed labels") {
  const std::string y = ",f\ns1,1\ns2,2\ns3,3\ns4,4\n";
  const auto with = [&](const std::string& table) {
    return Files{{"y", y}, {"age:age", table}, {"group:batch", table}};
  };
  const Problem whole = load(grouped, with("id,age,batch\ns9,9,7\ns4,40,2\ns3,30,1\ns2,20,2\ns1,10,1\n"));
  CHECK(bound(whole, "age") == "s1 s2 s3 s4 | 10 20 30 40");
  CHECK(bound(whole, "group") == "s1 s2 s3 s4 | 2 1 | 1 0 1 0");

  const Files partial = with("id,age,batch\ns1,NA,x\ns2,20,y\ns3,30,NA\n");
  check_has(refusal(grouped, partial), "lacks 1 of the 4 labels of 'sample': 's4'");
  check_has(refusal(grouped, partial), "--drop-incomplete sample");
  check_has(refusal(grouped, with("id,age,batch\ns1,NA,x\ns2,2,y\ns3,3,x\ns4,4,y\n")),
            "missing values at 1 of the 4");
  const Problem dropped = load(grouped, partial, {.drop_incomplete = {"sample"}});
  CHECK(bound(dropped, "y") == "s2 | f | 2");
  CHECK(bound(dropped, "group") == "s2 | y | 0");
  check_has(refusal(grouped, partial, {.drop_incomplete = {"cell"}}), "no such axis");
}

TEST_CASE("repeated or absent labels are fine until they must be aligned") {
  const std::string repeats = ",f,age,batch\n1,5,10,x\n1,6,20,y\n";
  CHECK(bound(load(grouped, {{"y:f", repeats}, {"age:age", repeats}, {"group:batch", repeats}}), "age") ==
        "1 1 | 10 20");
  const Files::value_type twice = {"a", ",f\ns1,1\ns2,2\ns1,3\n"};
  const Files::value_type once = {"b", ",g\ns1,1\n"};
  check_has(refusal(views, {twice, once}), "repeat the label 's1', at line 2 and line 4");
  check_has(refusal(views, {once, twice}), "repeat the label 's1', at line 2 and line 4");
  check_has(refusal(views, {{"a", "f,g\n0,1\n0,2\n"}, {"b", ",h\n1,1\n2,2\n"}}), "never by position");
}

TEST_CASE("entries must suit the likelihood") {
  const auto under = [](const std::string& likelihood, const std::string& entry) {
    return refusal("axis i, j\ndata y[i, j]\nparam p : unit\nobserve y ~ " + likelihood,
                   {{"y", ",a,b\ns1,NA,NA\ns2,NA," + entry + "\n"}});
  };
  check_has(under("Poisson(p)", "-1"), "y.csv: row 's2' (line 3), column 'b' is -1");
  check_has(under("Poisson(p)", "2.5"), "needs counts");
  check_has(under("Bernoulli(p)", "2"), "needs 0 or 1");
  check_has(under("Gamma(p, 1)", "0"), "above 0");
  check_has(under("Beta(p, 1)", "1"), "below 1");
  check_has(under("Normal(p, 1)", "-Inf"), "column 'b' is infinite");
  check_has(under("Normal(p, 1)", "1e39"), "too large");
  check_has(under("Normal(p, 1)", "NA"), "every entry is missing");
  CHECK(under("Poisson(p)", "123456789") == "(accepted)");
  CHECK(under("Bernoulli(p)", "TRUE") == "(accepted)");
  check_has(refusal("axis i, j\ndata y[i, j] default 0\nparam p : unit\nobserve y ~ Gamma(p, 1)",
                    {{"y", "i,j,value\na,b,1\na,c,1\nd,b,1\n"}}),
            "i 'd', j 'c' is 0");
}

TEST_CASE("a default fills what observed data do not list, but not their NAs") {
  const std::string model = "axis i, j, k\ndata y[i, j, k] default 0\nparam m\nobserve y ~ Normal(m, 1)";
  CHECK(bound(load(model, {{"y", "i,j,k,value\na,b,c,1\na,d,e,NA\n"}}), "y") == "a | b d | c e | 1 0 0 nan");
}

TEST_CASE("a copy of an axis is aligned with its original") {
  const std::string model =
      "axis i\naxis j = i\ndata y[i]\ndata near[i, j]\ndata c default 3\n"
      "latent m[i] ~ Normal(c, 1)\nobserve y ~ Normal(sum(j, near * m[i = j]), 1)";
  const Problem problem = load(model, {{"y", ",y\na,1\nb,2\n"}, {"near", ",b,a,z\na,1,2,9\nb,3,4,9\n"}});
  CHECK(bound(problem, "near") == "a b | a b | 2 1 4 3");
  CHECK(bound(problem, "c") == "3");
}

TEST_CASE("names") {
  const std::string matrix = ",f,g\ns1,1,2\n";
  const Problem problem = load(views, {{"a.prior", ",k1,k2\ng,1,NA\n"}, {"a", matrix}});
  CHECK(problem.choices.instances.at("view") == Names{"a"});
  CHECK(bound(problem, "a.prior") == "f g | k1 k2 | 0.5 0.5 1 0.5");
  check_has(refusal(views, {{"a", matrix}, {"a.prior", ",k1\ng,1\n"}}), "add --set factor=1");
  check_has(refusal(views, {{"a", matrix}, {"tme:f", matrix}}), "not columns picked by a selector");
  check_has(refusal(views, {{"a", matrix}, {"a.sets", matrix}}), "the data of each view are 'y', 'prior'");
  check_has(refusal(views, {{"a", matrix}, {"b.prior", matrix}}), "no matrix is bound to 'b'");
  check_has(refusal(views, {{"a", matrix}, {"a", matrix}}), "bound twice");
  check_has(refusal(views, {}), "at least one view");
  check_has(refusal(network, {{"x", matrix}}), "its data are 'y', 'network'");
  check_has(refusal(grouped, {{"y", matrix}}), "add --data age=PATH");
  check_has(refusal(network, {}, {.bindings = {{"y", "/no/such.csv:X"}}}), "there is no file '/no/such.csv'");
}

}  // namespace
}  // namespace famc::testing

// Whole objectives through every pass and the JIT, against the interpreter on the graph before algebra.

#include <doctest/doctest.h>
#include <omp.h>

#include <cmath>
#include <fstream>
#include <sstream>

#include "compiler/graph/differentiate.hpp"
#include "runtime/infer/steps.hpp"
#include "tests/unit/support/random_models.hpp"
#include "tests/unit/support/worst_error.hpp"

namespace famc {
namespace {

/// How many of the models took each of the rarer forms.
const Recipe stepping{.add_lists = [](Plan& plan) { StepRule(plan, {}); }};

struct Coverage {
  int expanded = 0;
  int sparse = 0;
  int split = 0;
};

void check_against_interpreter(unsigned seed, const Shape& shape, int lanes, Coverage& coverage) {
  // Those with curvature are compiled as kernels that are seldom run, as they are in a small fit.
  const bool has_curvature = seed % 2 == 0;
  const double runs = has_curvature ? 1 : 1e9;
  RandomModel made = random_model(seed, shape);
  INFO("seed ", seed, ", lanes ", lanes, made.text);
  Model& model = made.model;
  Graph& graph = *model.graph;
  const BoundData bound(model, made.data);
  const Guides guides(model);
  const std::vector<Node> leaves = randomise_guides(seed, made, guides);

  const Observation& observed = model.observations[0];
  Node exact =
      sum(Axes(observed.axes),
          observed.seen *
              guides.estimate(observed.log_density, {Moment::Mean}, Draws::Differentiable).moments[0]);
  for (const Target& target : model.targets)
    exact = exact + guides.estimate(target.term, {Moment::Mean}, Draws::Differentiable).moments[0];
  Node arranged = graph.constant(0);
  for (const Term& term : elbo_terms(model, guides, bound.leaves, {Draws::Differentiable})) {
    if (!term.is_divergence) arranged = arranged + term.value;
    coverage.expanded += term.expanded ? 1 : 0;
  }
  coverage.sparse += cost_of({undamped(arranged)}).sparse_sums > 0 ? 1 : 0;

  Outputs outputs;
  const auto output = [&](Node value, const std::vector<Axis>& axes) {
    outputs.push_back({graph.add_tensor({"result", Role::Data, axes}), value});
  };
  const std::vector<Node> gradients = differentiate(arranged, leaves);
  for (std::size_t i = 0; i < leaves.size(); ++i) output(gradients[i], tensor_of(leaves[i]).axes);
  output(undamped(arranged), {});
  std::map<Node, Node> directions;
  for (const Node leaf : leaves) directions[leaf] = apply(Op::Sin, {7 * leaf});
  const std::vector<Node> products = has_curvature ? tangents(gradients, directions) : std::vector<Node>();
  for (std::size_t i = 0; i < products.size(); ++i) output(products[i], tensor_of(leaves[i]).axes);
  const std::size_t first_noise = outputs.size();
  for (const Node node : reachable({exact})) {
    if (node->op == Op::Leaf && node->has(Role::Noise)) output(node, tensor_of(node).axes);
  }

  Device device(graph, bound.tensors);
  kernel::Target target = target_with(std::min(lanes, host_target().lanes));
  // So that the largest of these small shapes has tasks over two axes.
  target.wanted_tasks = 4;
  const std::vector<kernel::Program> programs = lower_with_setup(graph, {{outputs, runs}}, target);
  coverage.split += kernel::print(programs[0]).find("split ") != std::string::npos ? 1 : 0;
  const Executable program = load_with_setup(device, programs)[0];
  for (const Node leaf : leaves)
    device.upload(leaf,
                  std::vector<float>(made.values[leaf->tensor].begin(), made.values[leaf->tensor].end()));
  const auto run_on = [&](int threads) {
    const int before = omp_get_max_threads();
    omp_set_num_threads(threads);
    device.run(program, seed, 7);
    omp_set_num_threads(before);
    std::vector<std::vector<float>> results;
    results.reserve(outputs.size());
    for (const kernel::Output& next : outputs) results.push_back(device.download(next.target));
    return results;
  };
  const std::vector<std::vector<float>> results = run_on(1);
  CHECK(run_on(3) == results);

  for (std::size_t i = first_noise; i < outputs.size(); ++i)
    made.values[outputs[i].value->tensor].assign(results[i].begin(), results[i].end());
  std::vector<Node> expected = differentiate(exact, leaves);
  expected.push_back(exact);
  for (std::size_t i = 0; i < expected.size(); ++i) {
    INFO((i < leaves.size() ? tensor_of(leaves[i]).name : "the value"));
    CHECK(worst_error(results[i], interpret(expected[i], tensor_of(outputs[i].target).axes, made.values)) <
          3e-4);
  }
  const auto gradient_along = [&](std::size_t i, double length) {
    TensorValues moved = made.values;
    for (const Node leaf : leaves) {
      for (double& value : moved[leaf->tensor]) value += length * std::sin(7 * value);
    }
    return interpret(expected[i], tensor_of(leaves[i]).axes, moved);
  };
  for (std::size_t i = 0; i < products.size(); ++i) {
    INFO("the Hessian's product, for ", tensor_of(leaves[i]).name);
    std::vector<double> change = gradient_along(i, 1e-7);
    for (auto entry = change.begin(); const double before : gradient_along(i, -1e-7))
      *entry = (*entry - before) / 2e-7, ++entry;
    CHECK(worst_error(results[leaves.size() + 1 + i], change) < 1e-3);
  }
}

/// Only the sizes and the density of the data matter to the choice of form.
Cost step_cost(const std::string& name, const std::vector<std::int64_t>& sizes, bool sparse,
               bool holes = false) {
  std::stringstream text;
  text << std::ifstream("tests/bench/models/" + name + ".fam").rdbuf();
  Model model = model_from(text.str());
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) model.graph->axes[axis].size = sizes[axis];
  Dataset data;
  for (const Input& input : model.inputs) {
    Array& array = data.arrays.emplace_back();
    const auto entries = static_cast<std::size_t>(model.graph->volume(Axes(input.axes)));
    if (sparse && input.seen) {
      array.sparse = SparseRows{.values = std::vector<float>(entries / 10, 1)};
    } else {
      array.dense.own().assign(entries, 1);
    }
    if (holes) array.missing.holes = {0};
  }
  return Plan(model, data, stepping).step_cost;
}

TEST_CASE("compiled objectives and gradients match the interpreter, to the bit on any number of threads") {
  const std::vector<Shape> shapes{{1, 1, 1, 1},  {31, 33, 3, 2},  {70, 131, 5, 3},  {150, 47, 17, 40},
                                  {5, 9, 21, 2}, {17, 600, 1, 4}, {201, 173, 4, 2}, {97, 330, 6, 3}};
  Coverage coverage;
  for (unsigned seed = 0; seed < 128; ++seed)
    check_against_interpreter(seed, shapes[seed % shapes.size()], 16 >> (seed % 3), coverage);
  for (unsigned seed = 128; seed < 140; ++seed)
    check_against_interpreter(seed, seed % 4 < 2 ? Shape{387, 401, 2, 2} : Shape{401, 387, 2, 2},
                              16 >> (seed % 3), coverage);
  CHECK(coverage.split >= 10);
  CHECK(coverage.expanded >= 5);
  CHECK(coverage.sparse >= 10);
}

TEST_CASE("each kind of model gets its cheapest form") {
  const auto counts = [](const Cost& cost) { return std::pair(cost.dense_contractions, cost.sparse_sums); };
  // Gram matrices: the data times each side, and each side's Gram matrix with its gradient.
  CHECK(counts(step_cost("horseshoe", {200, 3000}, false)) == std::pair(6, 0));
  CHECK(counts(step_cost("network", {3000, 3500, 220}, true)) == std::pair(4, 2));
  // The fused tile: the predictor and both gradients. A mask adds two pairs for the variances.
  CHECK(counts(step_cost("network", {266, 4218, 239}, false)) == std::pair(3, 0));
  CHECK(counts(step_cost("horseshoe", {200, 3000}, false, true)) == std::pair(7, 0));
  CHECK(counts(step_cost("binary", {2000, 2000}, false)) == std::pair(3, 0));
  CHECK(counts(step_cost("counts", {5000, 2000}, true)) == std::pair(3, 1));
}

TEST_CASE("a sum of functions of sparse data takes one pass over the non-zeros for each gradient") {
  Model model = model_from(R"(
axis n = 3000
axis d = 2000
axis k = 20
data y[n, d]
latent z[n, k] ~ Normal(0, 1)
latent w[d, k] ~ Normal(0, 1)
let level = log1p(y) + 2 * sqrt(y)
observe level ~ Normal(mean(n, level) + sum(k, z * w), 1)
)");
  const Dataset data{.arrays = {{.sparse = SparseRows{.values = std::vector<float>(300000, 1)}}}};
  CHECK(Plan(model, data, stepping).step_cost.sparse_sums == 2);
}

}  // namespace
}  // namespace famc

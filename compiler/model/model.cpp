#include "compiler/model/model.hpp"

#include <utility>

namespace famc {

std::vector<Node*> expressions_of(Model& model, bool with_quantities) {
  std::vector<Node*> all;
  for (Variable& one : model.variables) all.insert(all.end(), {&one.log_prior, &one.typical, &one.init});
  for (Observation& one : model.observations)
    all.insert(all.end(), {&one.value, &one.seen, &one.log_density, &one.log_conditional, &one.weight,
                           &one.mean, &one.variance});
  for (Target& target : model.targets) all.push_back(&target.term);
  for (Quantity& quantity : model.quantities) {
    if (with_quantities) all.push_back(&quantity.value);
  }
  std::erase_if(all, [](const Node* node) { return !*node; });
  return all;
}

std::vector<Node*> leaves_of(Model& model) {
  std::vector<Node*> all;
  for (Input& input : model.inputs) all.insert(all.end(), {&input.values, &input.seen, &input.order});
  for (Variable& one : model.variables) all.insert(all.end(), {&one.base, &one.gate, &one.value});
  std::erase_if(all, [](const Node* node) { return !*node; });
  return all;
}

Model fork(Model model) {
  const std::shared_ptr<Graph> original = std::exchange(model.graph, std::make_shared<Graph>(*model.graph));
  for (const std::vector<Node*>& places : {expressions_of(model, true), leaves_of(model)}) {
    for (Node* place : places) *place = model.graph->counterpart(*place);
  }
  return model;
}

}  // namespace famc

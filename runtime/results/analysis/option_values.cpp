#include "runtime/results/analysis/option_values.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "compiler/model/kinds.hpp"
#include "runtime/data/fields.hpp"
#include "runtime/engine/summaries/evaluate.hpp"

namespace famc {

std::map<std::string, std::string> resolve_options(const Problem& problem) {
  std::map<std::string, std::string> values = problem.model.options;
  // A model keeps only the text of its options, so the formulas are asked for as `let`s at its end.
  Sources sources = problem.sources;
  std::map<std::string, std::string> option_of;
  for (const auto& [name, text] : values) {
    // Priors, likelihoods and kernels have capital letters.
    if (parse_number(text) || std::isupper(static_cast<unsigned char>(text[0])) != 0) continue;
    if (name.ends_with(kinds::setting_for("")) && std::ranges::count(kinds::all, text) > 0) continue;
    const std::string probe = fmt::format("famc_option_{}", option_of.size());
    sources.files.at(sources.main) += fmt::format("\nlet {} = {}\n", probe, name);
    option_of[probe] = name;
  }
  if (option_of.empty()) return values;
  Model model = elaborate(sources, problem.choices);
  set_axis_sizes(model, problem.data);
  // An option that nothing uses may read data that were never bound.
  if (!std::ranges::equal(model.inputs, problem.model.inputs, {}, &Input::used, &Input::used)) return values;
  std::vector<std::string> names;
  std::vector<Request> requests;
  for (const Quantity& quantity : model.quantities) {
    if (!option_of.contains(quantity.name) || !quantity.axes.empty() || quantity.value->is_random()) continue;
    names.push_back(option_of[quantity.name]);
    requests.push_back({quantity.value});
  }
  for (std::size_t i = 0; const std::vector<float>& value : evaluate(model, problem.data, {}, requests))
    values[names[i++]] = fmt::to_string(value[0]);
  return values;
}

}  // namespace famc

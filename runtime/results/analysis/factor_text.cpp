// The factors in words: notices, and the table for a terminal.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "runtime/results/analysis/measured_factors.hpp"
#include "runtime/system/wording.hpp"

namespace famc {
namespace {

constexpr double strong_correlation = 0.7;
constexpr double strong_size_correlation = 0.9;
/// With fewer samples, chance alone gives strong correlations.
constexpr std::int64_t fewest_samples = 20;
constexpr std::size_t most_pairs = 3;
constexpr std::size_t most_printed_rows = 20;

void note_correlated_pairs(const MeasuredFactors& measured, std::vector<std::string>& notices) {
  const FactorTable& table = measured.table;
  const std::size_t factors = table.active.size();
  std::vector<std::size_t> pairs;
  for (std::size_t at = 0; at < factors * factors; ++at) {
    const bool both_active =
        at / factors < at % factors && table.active[at / factors] && table.active[at % factors];
    if (both_active && std::abs(measured.correlations[at]) > strong_correlation) pairs.push_back(at);
  }
  if (pairs.empty()) return;
  std::ranges::stable_sort(pairs, std::greater(),
                           [&](std::size_t at) { return std::abs(measured.correlations[at]); });
  std::string list;
  for (const std::size_t at : std::span(pairs).first(std::min(pairs.size(), most_pairs))) {
    list += fmt::format("{}{} and {} (r = {:.2f})", list.empty() ? "" : ", ", table.factors[at / factors],
                        table.factors[at % factors], measured.correlations[at]);
  }
  if (pairs.size() > most_pairs) list += fmt::format(", and {} more", pairs.size() - most_pairs);
  notices.push_back(
      fmt::format("Factors {} are strongly correlated and may describe one signal: try a smaller '{}'.", list,
                  table.axis));
}

void note_library_size(const MeasuredFactors& measured, std::vector<std::string>& notices) {
  const FactorTable& table = measured.table;
  for (std::size_t view = 0; view < table.views.size(); ++view) {
    const std::vector<double>& correlations = measured.size_correlations[view];
    for (std::size_t k = 0; k < correlations.size(); ++k) {
      if (!table.active[k] || !(std::abs(correlations[k]) > strong_size_correlation)) continue;
      notices.push_back(
          fmt::format("Factor {} follows the library size of '{}' (r = {:.2f}) and may be technical: a size "
                      "factor in the "
                      "likelihood would absorb it.",
                      table.factors[k], table.views[view].name, correlations[k]));
    }
  }
}

/// The active factors to show: in their own order, or the strongest if they are labelled.
std::vector<std::size_t> shown_factors(const FactorTable& table) {
  std::vector<std::size_t> shown;
  for (std::size_t k = 0; k < table.active.size(); ++k) {
    if (table.active[k]) shown.push_back(k);
  }
  if (table.labelled) {
    std::ranges::stable_sort(shown, std::greater(), [&](std::size_t k) {
      double sum = 0;
      for (const ViewSummary& view : table.views) sum += view.overall.per_factor[k];
      return std::isfinite(sum) ? sum : 0;
    });
  }
  shown.resize(std::min(shown.size(), table.labelled ? most_printed_rows / 2 : most_printed_rows));
  return shown;
}

std::string describe_table(const FactorTable& table) {
  const auto active = static_cast<std::size_t>(std::ranges::count(table.active, true));
  if (active == 0)
    return fmt::format("No active factors among the {} along '{}'.\n", table.active.size(), table.axis);
  const std::vector<std::size_t> shown = shown_factors(table);
  std::size_t width = std::max(table.axis.size(), std::string_view("all").size());
  for (const std::size_t k : shown) width = std::max(width, table.factors[k].size());

  std::string text = fmt::format("{} of {} factors are active. Variance explained, in percent:\n", active,
                                 table.active.size());
  const auto add_row = [&](std::string_view label, const auto& cell) {
    text += fmt::format("  {:<{}}", label, width);
    for (const ViewSummary& view : table.views) {
      text += fmt::format("  {:>{}}", cell(view),
                          std::max<std::size_t>(view.name.size() + (view.approximate ? 1 : 0), 6));
    }
    text += '\n';
  };
  // Adding zero turns a rounded -0.0 into 0.0.
  const auto percent = [](double share) {
    return fmt::format("{:.1f}", (std::round(1000 * share) / 10) + 0.0);
  };
  add_row(table.axis, [](const ViewSummary& view) { return view.name + (view.approximate ? "*" : ""); });
  for (const std::size_t k : shown) {
    add_row(table.factors[k], [&](const ViewSummary& view) { return percent(view.overall.per_factor[k]); });
  }
  if (shown.size() < active) text += fmt::format("  ({} more)\n", active - shown.size());
  add_row("all", [&](const ViewSummary& view) { return percent(view.overall.total); });
  if (std::ranges::any_of(table.views, &ViewSummary::approximate)) {
    text += "  * approximate: compare factors within this view only\n";
  }
  return text;
}

}  // namespace

std::string sampling_notice(std::int64_t measured_samples) {
  return fmt::format("The variance explained was measured on {} of the samples, drawn at random.",
                     with_commas(measured_samples));
}

std::vector<std::string> notices_for(const Model& model, const MeasuredFactors& measured) {
  std::vector<std::string> notices;
  if (measured.measured_samples > 0) notices.push_back(sampling_notice(measured.measured_samples));
  if (!measured.twins.empty()) {
    notices.push_back(
        fmt::format("The inputs say the same of some factors, so the data cannot tell which is which: {}.",
                    some_of(measured.twins, 2 * most_pairs)));
  }
  if (measured.table.labelled) return notices;
  const Axis axis = measured.set.scores.axis;
  const std::int64_t samples = model.graph->size(axis);
  if (samples < std::ssize(measured.table.active)) {
    notices.push_back(fmt::format(
        "There are fewer samples ({} along '{}') than factors ({}): the data cannot determine them all.",
        samples, model.graph->axes[axis].name, measured.table.active.size()));
  }
  if (samples >= fewest_samples) {
    note_correlated_pairs(measured, notices);
    note_library_size(measured, notices);
  }
  return notices;
}

std::string describe(const FactorSummary& summary) {
  std::string text;
  for (const FactorTable& table : summary.tables) text += describe_table(table);
  for (const std::string& notice : summary.notices) text += "Notice: " + notice + '\n';
  return text;
}

}  // namespace famc

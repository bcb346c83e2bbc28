#include "runtime/results/store/summary.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "runtime/results/store/folder.hpp"
#include "runtime/results/tables/table.hpp"
#include "runtime/system/atomic_file.hpp"
#include "runtime/system/context.hpp"

namespace famc {

namespace {

using Json = nlohmann::ordered_json;

Json describe_input(const InputReport& input) {
  Json axes = Json::array();
  for (const AxisReport& axis : input.axes) {
    axes.push_back(
        {{"name", axis.name}, {"size", axis.size}, {"in_file", axis.in_file}, {"matched", axis.matched}});
  }
  std::vector<std::string> notes = input.notes;
  for (std::string& note : notes) note = Phrase(note).text();
  return {{"name", input.name},       {"source", input.source},   {"axes", axes},
          {"entries", input.entries}, {"missing", input.missing}, {"notes", notes}};
}

Json describe_shares(const VarianceExplained& shares) {
  return {{"total", shares.total}, {"per_factor", shares.per_factor}};
}

Json describe_table(const FactorTable& table) {
  Json views = Json::object();
  for (const ViewSummary& view : table.views) {
    Json& entry = views[view.name] = describe_shares(view.overall);
    entry["approximate"] = view.approximate;
    for (std::size_t group = 0; group < view.groups.size(); ++group) {
      entry["groups"][view.groups[group]] = describe_shares(view.per_group[group]);
    }
  }
  return {{"axis", table.axis},
          {"labels", table.factors},
          {"active", table.active},
          {"variance_explained", views}};
}

std::string variance_lines(const FactorTable& table, const ViewSummary& view, const std::string& group,
                           const VarianceExplained& shares) {
  std::string text;
  for (std::size_t factor = 0; factor < table.factors.size(); ++factor) {
    text += fmt::format("{}\t{}\t{}\t{}\t{:.6g}\t{:d}\t{:d}\n", field(table.axis),
                        field(table.factors[factor]), field(view.name), group,
                        100 * shares.per_factor[factor], bool{table.active[factor]}, view.approximate);
  }
  return text;
}

}  // namespace

std::string summary_json(const Result& result) {
  const Problem& problem = result.problem;
  const Fit& fit = result.fit;
  const FactorSummary& factors = result.factors;
  Json summary = {{"status", status_name(fit.status)},
                  {"steps", fit.steps},
                  {"elbo", fit.elbo},
                  {"elbo_se", fit.elbo_se},
                  {"remaining_gain", fit.remaining_gain},
                  {"device", fit.device},
                  {"threads", context().threads},
                  {"ranks", fit.ranks},
                  {"batch", fit.batch},
                  {"block", fit.block},
                  {"bytes_exchanged_per_step", fit.exchanged},
                  {"seconds",
                   {{"read", problem.read_seconds},
                    {"compile", fit.compile_seconds},
                    {"start", fit.start_seconds},
                    {"optimise", fit.optimise_seconds},
                    {"elbo", fit.elbo_seconds},
                    {"analyse", result.seconds.analyse},
                    {"write", result.seconds.write}}},
                  {"famc_version", result.famc_version},
                  {"model", problem.sources.main},
                  {"options", result.option_values},
                  {"seed", result.options.seed},
                  {"inputs", Json::array()},
                  {"factors", Json::array()},
                  {"notices", factors.notices}};
  if (!fit.unsettled.empty()) summary["unsettled"] = fit.unsettled;
  if (!fit.failure.empty()) summary["failure"] = fit.failure;
  for (const InputReport& input : problem.inputs) summary["inputs"].push_back(describe_input(input));
  for (const FactorTable& table : factors.tables) summary["factors"].push_back(describe_table(table));
  return summary.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

void write_summary(const std::filesystem::path& folder, const Result& result) {
  const FactorSummary& factors = result.factors;
  std::string text = "axis\tfactor\tview\tgroup\tvariance_explained_percent\tactive\tapproximate\n";
  for (const FactorTable& table : factors.tables) {
    for (const ViewSummary& view : table.views) {
      text += variance_lines(table, view, "", view.overall);
      for (std::size_t group = 0; group < view.groups.size(); ++group) {
        text += variance_lines(table, view, field(view.groups[group]), view.per_group[group]);
      }
    }
  }
  factors.tables.empty() ? static_cast<void>(remove(folder / variance_file))
                         : replace_text(folder / variance_file, text);
  replace_text(folder / summary_file, summary_json(result));
}

}  // namespace famc

// Whole files from a fit: those of other tools, and the report.

#include <fmt/format.h>

#include <fstream>

#include "runtime/results/analysis/measured_factors.hpp"
#include "runtime/results/export/export.hpp"
#include "runtime/results/store/kept_response.hpp"
#include "runtime/workflows/famc.hpp"

namespace famc {

namespace fs = std::filesystem;

namespace {

void notify_all(const Notes& notes) {
  for (const std::string& note : notes) notify("note: " + note);
}

/// Empty if there is no such file.
std::string text_of(const fs::path& file) {
  return (std::ostringstream() << std::ifstream(file).rdbuf()).str();
}

std::string page_about(const Subject& subject, const ReportOptions& options) {
  Report page = make_report(subject, options);
  notify_all(page.notes);
  return std::move(page.html);
}

}  // namespace

void export_file(const Result& result, Format format, const fs::path& file,
                 const std::vector<std::string>& annotate, const Context& context) {
  const InContext in(context);
  Query query(result);
  const auto all =
      factor_matrices(query.model, query.data, query.posterior, [&] { return response_of(result); });
  if (all.empty())
    throw UserError(
        "these formats hold factors and loadings, and this model has none\n  export any of its variables by "
        "name");
  if (!std::ranges::all_of(all[0].set.views, [](const FactorView& view) { return view.further.empty(); }))
    throw UserError("these formats hold matrices, and this model is of a tensor",
                    "export any of its variables by name");
  const NamedSide& scores = all[0].scores;
  Exported exported{query, all[0], model_annotations(query.model, query.data, all[0].set.scores),
                    frames_of(result)};
  if (all[0].measured_samples > 0) notify_all({sampling_notice(all[0].measured_samples)});
  for (const std::string& source : annotate) {
    if (const auto note = add_sample_columns(source, scores.labels, exported.annotations))
      notify_all({*note});
  }
  report_progress({"writing " + file.string()});
  notify_all((format == Format::H5ad   ? write_h5ad
              : format == Format::H5mu ? write_h5mu
                                       : write_mofa)(file, exported));
}

std::string report(const Result& result, const ReportOptions& options, const Context& context) {
  const InContext in(context);
  return page_about({fs::path(result.problem.sources.main).stem(), &result, summary_json(result)}, options);
}

std::string report(const fs::path& folder, const ReportOptions& options, const Context& context) {
  const InContext in(context);
  if (!fs::is_directory(folder)) throw UserError("there is no folder " + folder.string());
  Subject subject{.title = fs::weakly_canonical(fs::absolute(folder)).filename()};
  if (!fs::exists(folder / fit_file)) subject.tables = text_of(folder / tables_file);
  const fs::path inner =
      subject.tables.empty() ? folder : folder / (fs::exists(folder / "comparison.tsv") ? "best" : "fit");
  if (!subject.tables.empty() && !fs::exists(inner / fit_file)) {
    if (options.annotate.empty() && options.gold.empty() && options.sets.empty())
      return page_about(subject, options);
    throw UserError(fmt::format("{}, {} and {} need one fit, and there is none in {}", option("annotate"),
                                option("sets"), option("gold"), inner.string()));
  }
  report_progress({"reading " + inner.string()});
  const Result result = read_fit(find_fit(inner), Purpose::Results);
  subject.result = &result;
  subject.summary = text_of(inner / summary_file);
  return page_about(subject, options);
}

}  // namespace famc

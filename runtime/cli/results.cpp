// The commands that write a file from a saved fit: `export --format` and `report`.

#include <fmt/format.h>

#include "compiler/error.hpp"
#include "runtime/cli/commands.hpp"
#include "runtime/cli/console.hpp"
#include "runtime/results/analysis/measured_factors.hpp"
#include "runtime/results/export/export.hpp"
#include "runtime/results/report/report.hpp"
#include "runtime/system/atomic_file.hpp"

namespace famc {

namespace fs = std::filesystem;

namespace {

void print_outcome(const Notes& notes, const fs::path& file) {
  for (const std::string& note : notes) print_notice(fmt::format("note: {}\n", note));
  print_notice(fmt::format("Saved in {}\n", file.string()));
}

void check_destination(const fs::path& file, const Arguments& arguments) {
  if (!fs::is_directory(fs::absolute(file).parent_path()))
    throw UserError(fmt::format("there is no folder {}", file.parent_path().string()));
  if (!fs::exists(file)) return;
  if (!fs::is_regular_file(file))
    throw UserError(fmt::format("--to needs a file, which {} is not", file.string()));
  if (fs::equivalent(file, find_fit(arguments.folder)))
    throw UserError(fmt::format("{} is the fit itself; give another --to", file.string()));
  if (arguments.if_exists != IfExists::Overwrite)
    throw UserError(fmt::format("{} exists; give another --to, or --overwrite", file.string()));
}

}  // namespace

void run_export_file(const Arguments& arguments) {
  const FileOptions& options = arguments.file;
  check_destination(options.to, arguments);
  SavedFit saved = read_fit(find_fit(arguments.folder), Purpose::Results);
  const auto all = factor_matrices(saved.problem.model, saved.problem.data, saved.fit.posterior);
  if (all.empty()) {
    throw UserError(
        "these formats hold factors and loadings, and this model has none\n"
        "  'famc export DIR NAME' prints any of its variables");
  }
  const NamedSide& scores = all[0].scores;
  Exported exported{saved, all[0], model_annotations(saved.problem, all[0].set.scores)};
  Notes notes;
  if (saved.fit.status != Status::Converged)
    notes.push_back(
        fmt::format("this fit has not converged: its status is {}", status_name(saved.fit.status)));
  if (all[0].measured_samples > 0) notes.push_back(sampling_notice(all[0].measured_samples));
  for (const std::string& source : options.annotate) {
    const std::size_t matched = add_annotations(source, scores.labels, exported.annotations);
    if (matched < scores.labels.size())
      notes.push_back(fmt::format("{} covers {} of the {} samples", source, matched, scores.labels.size()));
  }
  const auto write = options.format == "h5ad"   ? write_h5ad
                     : options.format == "h5mu" ? write_h5mu
                                                : write_mofa;
  std::ranges::move(write(options.to, exported), std::back_inserter(notes));
  print_outcome(notes, options.to);
}

void run_report(const Arguments& arguments) {
  if (!fs::is_directory(arguments.folder))
    throw UserError(fmt::format("there is no folder {}", arguments.folder));
  const Report report = make_report(arguments.folder, {arguments.file.annotate, arguments.file.gold});
  const fs::path file = fs::path(arguments.folder) / "report.html";
  replace_text(file, report.html);
  print_outcome(report.notes, file);
}

}  // namespace famc

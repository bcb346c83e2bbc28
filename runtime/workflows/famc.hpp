#pragma once
// The library's interface. The command and any other front end only translate to it and from it.
//
// Programs, problems and results are values: no call changes one that it is given, and several threads may
// share one. A fault of the model, the data or the options is a UserError.

#include "runtime/engine/summaries/summarise.hpp"
#include "runtime/results/analysis/associations.hpp"
#include "runtime/results/analysis/enrichment.hpp"
#include "runtime/results/report/report.hpp"
#include "runtime/results/store/folder.hpp"
#include "runtime/results/store/summary.hpp"

namespace famc {

/// A model's text, from `load_sources` or `sources_from_text`, and the options that are set in it.
struct Program {
  Sources sources;
  Settings settings;
  std::string name = sources.main;  ///< in a comparison
};

/// The model with no data, in which each block has one instance or those that the settings mention.
Model check(const Program& program);
Problem bind(const Program& program, const Inputs& inputs, const Context& context = {});
/// The bytes that a fit needs, its data included. A UserError if they are not to be had.
double estimate_memory(const Problem& problem, const FitOptions& options, const Context& context = {});
std::string explain(const Problem& problem, const FitOptions& options, Stage stage,
                    const Context& context = {});

/// Free factors come sorted and signed. With a folder, the fit is resumed from there, and checkpointed and
/// saved. Only the leader of a team gets a whole result.
Result fit(Problem problem, const FitOptions& options = {}, const Context& context = {},
           const OutputFolder* folder = nullptr);
void save(const Result& result, const OutputFolder& folder, const Context& context = {});
/// `path` is a fit's folder or file.
Result load(const std::filesystem::path& path, const Context& context = {});

/// Gets an array a run of rows at a time, so that it need not fit in memory. The call then returns nothing.
using RowSink = std::function<void(const Labelled&)>;

/// Of a latent, a param or a `let`.
Labelled summarise(const Result& result, const std::string& name, Statistic statistic = Statistic::Mean,
                   const Context& context = {}, const RowSink& sink = {});
/// Of observed data, missing entries too. Their sd includes their noise.
Labelled predict(const Result& result, const std::string& name, Statistic statistic = Statistic::Mean,
                 const Context& context = {}, const RowSink& sink = {});
/// The fit of new labels of the axis `along`, by default the samples', with all else as `result` has it.
Result place(const Result& result, const Inputs& inputs, const std::string& along = "",
             const Context& context = {});

/// The `count` features of each view that weigh most in each active factor.
TopFeatures top(const Result& result, std::int64_t count = 10, const Context& context = {});
/// Tests the active factors against the sets of a GMT file.
Enrichment enrich(const Result& result, const std::string& sets, const Context& context = {});
/// Tests the active factors against the columns that PATH[:COLUMNS] picks. `name` is a matrix along the
/// samples to test in their place, which for a network is its `activity` by default.
Associations associate(const Result& result, const std::string& samples, const std::string& name = "",
                       const Context& context = {});

enum class Format : std::uint8_t { H5ad, H5mu, Mofa };

/// Writes the factors for another tool. `annotate` are PATH[:COLUMNS] about the samples.
void export_file(const Result& result, Format format, const std::filesystem::path& file,
                 const std::vector<std::string>& annotate = {}, const Context& context = {});
/// A page of figures that works offline: about a fit, or about what `fit`, `compare` or `network` saved.
std::string report(const Result& result, const ReportOptions& options = {}, const Context& context = {});
std::string report(const std::filesystem::path& folder, const ReportOptions& options = {},
                   const Context& context = {});

struct SimulationOptions {
  Settings sizes;  ///< of axes; VIEW.AXIS also makes that view
  Settings fixed;  ///< variables that take a value in place of a draw
  std::uint64_t seed = 0;
};

struct Simulation {
  std::vector<Labelled> observed;
  std::vector<Labelled> latents;
};

/// `inputs` are those that are not observed, such as times.
Simulation simulate(const Program& program, const Inputs& inputs, const SimulationOptions& options,
                    const Context& context = {});

}  // namespace famc

#include "runtime/cli/arguments.hpp"

#include <fmt/format.h>
#include <CLI/CLI.hpp>

#include <fmt/ranges.h>
#include <algorithm>
#include <cmath>

#include "compiler/error.hpp"
#include "runtime/cli/config.hpp"
#include "runtime/data/fields.hpp"
#include "runtime/system/version.hpp"
#include "runtime/system/wording.hpp"

namespace famc {

namespace {

/// What needs a second look before it goes into the Arguments.
struct Words {
  std::string config;
  std::string guide;
  std::vector<std::string> data;
  std::vector<std::string> settings;
  std::vector<std::string> keep;
  std::vector<std::string> most_variable;
  std::vector<std::string> labels;
  std::vector<std::string> sizes;
  std::vector<std::string> fixed;
  std::vector<std::string> vary;
  bool resume = false;
  bool overwrite = false;
};

CLI::Validator number(const char* wanted, bool (*holds)(double)) {
  const auto check = [=](const std::string& text) {
    double value = 0;
    const bool good = CLI::detail::lexical_cast(text, value) && std::isfinite(value) && holds(value);
    return good ? std::string() : fmt::format("expected {}, not '{}'", wanted, text);
  };
  return {check, ""};
}

CLI::Validator counting() {
  return number("a whole number from 1", [](double x) { return x >= 1 && x == std::floor(x); });
}
CLI::Validator positive() {
  return number("a number above 0", [](double x) { return x > 0; });
}
CLI::Validator non_negative() {
  return number("a number from 0", [](double x) { return x >= 0; });
}
CLI::Validator fraction() {
  return number("a number from 0 to under 1", [](double x) { return x >= 0 && x < 1; });
}

CLI::Option* add_list(CLI::App& command, const char* name, std::vector<std::string>& values, const char* type,
                      const char* help) {
  return command.add_option(name, values, help)->option_text(type)->allow_extra_args(false);
}

/// An option whose words stand for the values of an enumeration, in their order.
template <class Enum, class Field>
CLI::Option* add_choice(CLI::App& command, const char* name, Field& field,
                        const std::vector<std::string>& words, const char* help, int first = 0) {
  const auto set = [&field, words, first](const std::string& word) {
    field = static_cast<Enum>(first + (std::ranges::find(words, word) - words.begin()));
  };
  return command.add_option_function<std::string>(name, set, help)
      ->check(CLI::IsMember(words))
      ->option_text(fmt::to_string(fmt::join(words, "|")));
}

/// K, M, G and T are powers of 1,000, and Ki, Mi, Gi and Ti of 1,024. A B may follow.
std::string size_in_bytes(const std::string& text) {
  char* end = nullptr;
  double bytes = std::strtod(text.c_str(), &end);
  std::string unit = lower_case(trimmed(end));
  if (unit.ends_with('b')) unit.pop_back();
  const std::size_t power = unit.empty() ? 0 : std::string_view("kmgt").find(unit[0]) + 1;
  const bool is_binary = unit.size() == 2 && unit[1] == 'i';
  bytes *= std::pow(is_binary ? 1024 : 1000, power);
  if ((!unit.empty() && power == 0) || (unit.size() > 1 && !is_binary) || !(bytes >= 1e6 && bytes < 1e18))
    throw CLI::ValidationError(fmt::format("expected a size such as 500M or 1.5G, not '{}'", text));
  return fmt::to_string(std::llround(bytes));
}

void add_resources(CLI::App& command, Arguments& arguments) {
  command
      .add_option("--threads", arguments.context.threads,
                  "Default: the cores available. It changes no result")
      ->type_name("N")
      ->check(number("a whole number from 1 to 1024", [](double x) { return x >= 1 && x <= 1024; }));
  command
      .add_option("--memory", arguments.context.memory,
                  "The most to hold, as in 4G. Default: what is available")
      ->transform(size_in_bytes)
      ->option_text("SIZE");
}

void add_problem(CLI::App& command, Arguments& arguments, Words& words) {
  const bool takes_several = command.get_name() == "compare";
  CLI::Option* models = command
                            .add_option("model", arguments.models,
                                        takes_several ? "Files, or names from 'famc models'"
                                                      : "A .fam file, or a name from 'famc models'")
                            ->type_name("");
  if (!takes_several) models->expected(1)->allow_extra_args(false);
  add_list(command, "--data", words.data, "NAME=PATH",
           "Bind an input; PATH:SELECTOR picks a part of the file");
  add_list(command, "--set", words.settings, "NAME=VALUE",
           "Change one of the model's options, or an axis's size");
  command.add_option("--guide", words.guide, "Whether latents that overlap get joint guides. Default: auto")
      ->type_name("auto|independent|joint");
  add_list(command, "--transpose", arguments.data.transposes, "NAME[=no]",
           "Take this input's columns as its first axis, or never");
  add_list(command, "--drop-incomplete", arguments.data.drop_incomplete, "AXIS",
           "Drop the labels that an input lacks");
  add_list(command, "--keep", words.keep, "AXIS=PATH:COLUMN",
           "Only the labels for which that column is true");
  add_list(command, "--most-variable", words.most_variable, "AXIS=N", "Only the N features that vary most");
  add_list(command, "--labels", words.labels, "AXIS=PATH:COLUMN", "Other names for the labels of an axis");
  command.add_option("--config", words.config, "Read these settings from a TOML file")
      ->check(CLI::ExistingFile)
      ->option_text("FILE");
  add_resources(command, arguments);
}

void add_run(CLI::App& command, Arguments& arguments, Words& words) {
  command.add_option("--out", arguments.folder, "The folder for the results")->type_name("DIR");
  command.add_flag("--resume", words.resume, "Continue the fit in DIR, if there is one");
  command.add_flag("--overwrite", words.overwrite, "Replace the fit in DIR");
  command
      .add_option("--checkpoint-every", arguments.checkpoint_seconds,
                  "Default: 60, or more if saving is slow")
      ->type_name("SECONDS")
      ->check(non_negative());
  command.add_option("--seed", arguments.fit.seed, "Default: 0")->type_name("N")->check(non_negative());
  add_choice<DeviceChoice>(command, "--device", arguments.fit.device, {"auto", "cpu", "cuda"},
                           "Default: auto, which takes a GPU for a large fit");
}

void add_optimiser(CLI::App& command, FitOptions& fit) {
  const auto add = [&](const char* name, auto& value, const char* type, const CLI::Validator& check,
                       const std::string& help) {
    command.add_option(name, value, help)->type_name(type)->check(check)->group("OPTIMISER (rarely needed)");
  };
  add("--steps", fit.steps, "N", counting(), "One start and exactly N steps, with no early stop");
  add("--max-steps", fit.max_steps, "N", counting(),
      fmt::format("Stop unconverged here. Default: {}", fit.max_steps));
  add("--starts", fit.starts, "N", counting(), "Keep the best of N starts. Default: by the problem's size");
  add("--batch", fit.batch, "N", counting(), "Minibatches of up to N samples. Default: all of them at once");
  add("--rate", fit.rate, "X", positive(), "The learning rate to begin with");
  add("--beta1", fit.beta1, "X", fraction(), "The decay of the gradient's running mean");
  add("--beta2", fit.beta2, "X", fraction(), "The decay of its running mean square");
  add("--clip", fit.clip, "X", positive(), "The largest norm of one variable's gradient");
  add("--kl-weight", fit.kl_weight, "X", non_negative(), "The weight of the KL term in training. Default: 1");
}

void add_search(CLI::App& command, Arguments& arguments, Words& words) {
  add_problem(command, arguments, words);
  add_run(command, arguments, words);
  add_list(command, "--vary", words.vary, "NAME=A,B", "Try each value of an option, an axis or kl-weight");
  command.add_option("--random", arguments.random, "Try only N of the combinations")
      ->type_name("N")
      ->check(counting());
  add_optimiser(command, arguments.fit);
}

void add_comparison(CLI::App& command, Arguments& arguments) {
  command.add_option("--seeds", arguments.comparison.seeds, "Fit each candidate N times. Default: 1")
      ->type_name("N")
      ->check(counting());
  command
      .add_option("--holdout", arguments.comparison.holdout,
                  "Default: 0.1, or 500,000 entries of a larger matrix")
      ->type_name("SHARE")
      ->check(number("a number between 0 and 1", [](double x) { return x > 0 && x < 1; }));
  command.add_flag("--refit", arguments.refit, "Fit the winner to all the data, in DIR/best");
}

void add_network(CLI::App& command, NetworkOptions& edges) {
  add_choice<StopAt>(command, "--stop", edges.stop, {"validation", "likelihood", "convergence"},
                     "What ends the last fit. Default: validation");
  command.add_flag("--cross-validate", edges.cross_validate, "Repeat it all without each fifth of the genes");
  command.add_flag("--controls", edges.controls, "Also fit a shuffled, an absent and a noisy prior");
  command.add_option("--gold", edges.gold, "Score against this network; it steers nothing")
      ->type_name("PATH");
  command.add_option("--groups", edges.groups, "Hide genes by these groups, such as operons")
      ->type_name("PATH[:COLUMN]");
  command.add_option("--top", edges.top, "The length of the edge list. Default: 100000")
      ->type_name("N")
      ->check(counting());
}

void add_score(CLI::App& command, Arguments& arguments) {
  command.add_option("scores", arguments.scores, "Genes by TFs, or an edge list")->required()->type_name("");
  command.add_option("gold", arguments.network.gold, "Likewise; each non-zero is an edge")
      ->required()
      ->type_name("");
  command.add_option("--prior", arguments.prior, "Score the fit's prior network too")->type_name("PATH");
  command.add_flag("--overlap", arguments.overlap, "Leave out the gold cells that have no score");
  command.add_flag("--json", arguments.json, "Print an object");
}

void add_reading(CLI::App& command, Arguments& arguments, const char* what) {
  command.add_option("dir", arguments.folder, "The --out of a fit")->required()->type_name("");
  command.add_option("name", arguments.name, fmt::format("{}; leave it out to see the names", what))
      ->type_name("");
  command.add_flag("--exact-labels", arguments.exact_labels,
                   "Put no apostrophe before a label that a spreadsheet would run as a formula");
  add_resources(command, arguments);
}

void add_prediction(CLI::App& command, Arguments& arguments, Words& words) {
  add_choice<Statistic>(command, "--stat", arguments.statistic, {"mean", "sd"},
                        "The sd of observed data includes their noise. Default: mean");
  add_list(command, "--data", words.data, "NAME=PATH", "New samples to place, or just their covariates");
  add_list(command, "--transpose", arguments.data.transposes, "NAME", "As in fit");
  add_list(command, "--drop-incomplete", arguments.data.drop_incomplete, "AXIS", "As in fit");
  add_list(command, "--keep", words.keep, "AXIS=PATH:COLUMN", "As in fit, for the new samples");
  add_list(command, "--labels", words.labels, "AXIS=PATH:COLUMN", "As in fit");
  command
      .add_option("--along", arguments.new_axis, "The new samples' axis. Default: the observed data's first")
      ->type_name("AXIS");
}

void add_simulation(CLI::App& command, Arguments& arguments, Words& words) {
  command.add_option("model", arguments.models, "A .fam file, or a name from 'famc models'")
      ->required()
      ->expected(1)
      ->allow_extra_args(false)
      ->type_name("");
  add_list(command, "--size", words.sizes, "AXIS=N", "Size an axis; VIEW.AXIS also makes that view");
  add_list(command, "--set", words.settings, "NAME=VALUE", "Change one of the model's options");
  add_list(command, "--fix", words.fixed, "NAME=NUMBER", "Give a variable this value in place of a draw");
  add_list(command, "--data", words.data, "NAME=PATH", "Bind an input that is not observed, such as times");
  add_list(command, "--transpose", arguments.data.transposes, "NAME", "As in fit");
  command.add_option("--out", arguments.folder, "The folder for the tables")->required()->type_name("DIR");
  command.add_flag("--overwrite", words.overwrite, "Replace the tables in DIR");
  command.add_option("--seed", arguments.simulation.seed, "Default: 0")
      ->type_name("N")
      ->check(non_negative());
  add_resources(command, arguments);
}

CLI::Option* add_annotate(CLI::App& command, Arguments& file) {
  return add_list(command, "--annotate", file.report.annotate, "PATH[:COLUMNS]",
                  "Add a table's columns about the samples, or some");
}

void add_format(CLI::App& command, Arguments& file, Words& words) {
  CLI::Option* format = add_choice<Format>(command, "--format", file.format, {"h5ad", "h5mu", "mofa"},
                                           "Write the whole fit for another tool")
                            ->excludes("name", "--stat");
  format->needs(command.add_option("--to", file.to, "The file to write")->option_text("FILE")->needs(format));
  add_annotate(command, file)->needs(format);
  command.add_flag("--overwrite", words.overwrite, "Replace FILE");
}

void add_report(CLI::App& command, Arguments& arguments) {
  command.add_option("dir", arguments.folder, "The --out of fit, compare or network")
      ->required()
      ->type_name("");
  add_annotate(command, arguments);
  command.add_option("--sets", arguments.report.sets, "Test the factors against these gene sets")
      ->type_name("GMT");
  command.add_option("--gold", arguments.report.gold, "Draw precision and recall against this network")
      ->type_name("PATH");
  command.add_flag("--sds", arguments.report.always_sds, "Show sds even of a very large fit");
  add_resources(command, arguments);
}

void add_commands(CLI::App& app, Arguments& arguments, Words& words) {
  const auto add = [&](const char* name, const char* purpose, const char* example) -> CLI::App& {
    CLI::App* command = app.add_subcommand(name, purpose)->group("COMMANDS");
    command->footer(fmt::format("EXAMPLE:\n  famc {} {}", name, example));
    command->callback([&arguments, name] { arguments.command = name; });
    return *command;
  };

  CLI::App& check = add("check", "Check a model and, with --data, show how each input is understood",
                        "cellij --data rna=cells.h5ad --data drugs=drugs.csv");
  add_problem(check, arguments, words);

  CLI::App& fit = add("fit", "Fit a model to data, until it converges",
                      "cellij --data rna=cells.h5ad --data drugs=drugs.csv --set factor=10 --out results");
  add_problem(fit, arguments, words);
  add_run(fit, arguments, words);
  add_optimiser(fit, arguments.fit);

  CLI::App& summary =
      add("export", "Print a posterior summary as a table, or write h5ad, h5mu or MOFA's file",
          "results z > factors.tsv");
  add_reading(summary, arguments, "A latent, param or let");
  add_choice<Statistic>(summary, "--stat", arguments.statistic, {"mean", "sd"}, "Default: mean");
  add_format(summary, arguments, words);

  add_report(add("report", "Write DIR/report.html, a page of figures that works offline",
                 "results --annotate samples.tsv"),
             arguments);

  const auto add_question = [&](const char* name, const char* purpose, const char* example) -> CLI::App& {
    CLI::App& command = add(name, purpose, example);
    command.add_option("dir", arguments.folder, "The --out of a fit")->required()->type_name("");
    add_resources(command, arguments);
    return command;
  };
  add_question("top", "Print the features that weigh most in each factor", "results --count 20")
      .add_option("--count", arguments.top_features, "For each factor and view. Default: 10")
      ->type_name("N")
      ->check(counting());
  add_question("enrich", "Test the factors against gene sets", "results hallmarks.gmt")
      .add_option("sets", arguments.report.sets, "A GMT file")
      ->required()
      ->type_name("");
  CLI::App& associate = add_question("associate", "Test the factors against what is known of the samples",
                                     "results samples.tsv");
  associate.add_option("samples", arguments.samples, "A table or an h5ad; PATH:COLUMNS picks some columns")
      ->required()
      ->type_name("");
  associate
      .add_option("name", arguments.name,
                  "A matrix to test in place of the factors. A network's default is activity")
      ->type_name("");

  CLI::App& predict = add("predict", "Print the predictive mean of observed data, missing entries too",
                          "results drugs.y > imputed.tsv");
  add_reading(predict, arguments, "Observed data or, with --data, also a latent or let");
  add_prediction(predict, arguments, words);

  add_simulation(add("simulate", "Draw data, and the true latents, from a model",
                     "mofa --size sample=200 --size rna.feature=500 --set factor=4 --out simulated"),
                 arguments, words);

  CLI::App& explain = add("explain", "Say how each term is computed, and what a step costs",
                          "cellij --data rna=cells.h5ad --emit kernels");
  add_problem(explain, arguments, words);
  add_choice<Stage>(explain, "--emit", arguments.stage, {"graph", "kernels", "llvm", "cuda", "schedule"},
                    "Print this stage of the compiler instead", 1);

  CLI::App& compare = add("compare", "Rank models by how they predict held-out entries",
                          "cellij mofa --data rna=cells.h5ad --vary factor=5,10,20 --out comparison");
  add_search(compare, arguments, words);
  add_comparison(compare, arguments);

  CLI::App& network = add("network", "Tune, fit and validate a gene regulatory network",
                          "grn --data expression=cells.h5ad --data network=prior.tsv --out results");
  add_search(network, arguments, words);
  add_network(network, arguments.network);

  add_score(
      add("score", "Score ranked edges against a gold standard", "edges.tsv gold.tsv --prior prior.tsv"),
      arguments);

  CLI::App& models = add("models", "List the built-in models, or print one", "cellij > mine.fam");
  models.add_option("name", arguments.name, "A model, or a file of the standard library")->type_name("");
}

Settings split_pairs(const std::vector<std::string>& words, const char* option, const char* value) {
  Settings pairs;
  for (const std::string& word : words) {
    const std::size_t equals = word.find('=');
    if (equals == 0 || equals == std::string::npos || equals + 1 == word.size()) {
      throw UserError(fmt::format("{} takes NAME={}, not '{}'", option, value, word));
    }
    pairs.emplace_back(word.substr(0, equals), word.substr(equals + 1));
  }
  return pairs;
}

Variation parse_variation(const std::string& text) {
  const std::size_t equals = std::min(text.find('='), text.size());
  Variation variation{text.substr(0, equals), {""}};
  int depth = 0;
  for (const char c : text.substr(std::min(equals + 1, text.size()))) {
    depth += static_cast<int>(c == '(' || c == '[') - static_cast<int>(c == ')' || c == ']');
    if (c == ',' && depth == 0) {
      variation.values.emplace_back();
    } else {
      variation.values.back() += c;
    }
  }
  for (std::string& value : variation.values) value = std::string(trimmed(value));
  if (equals == 0 || depth != 0 || std::ranges::count(variation.values, "") > 0)
    throw UserError(fmt::format("--vary takes NAME=A,B with its brackets closed, not '{}'", text));
  return variation;
}

/// A pair on the command line takes the place of the file's pair with that name.
void merge_pairs(std::vector<std::string> from_file, std::vector<std::string>& given) {
  const auto in_file = static_cast<std::ptrdiff_t>(from_file.size());
  for (const std::string& word : given) {
    const std::string name = word.substr(0, word.find('=')) + "=";
    const auto end = from_file.begin() + in_file;
    const auto same =
        std::find_if(from_file.begin(), end, [&](const auto& old) { return old.starts_with(name); });
    if (same != end) {
      *same = word;
    } else {
      from_file.push_back(word);
    }
  }
  given = std::move(from_file);
}

/// One file serves `check`, `explain` and `fit`, so its keys are looked up among the options of `fit`.
void apply_config(CLI::App& app, Words& words) {
  CLI::App& command = *app.get_subcommands().front();
  CLI::App& fit = command.get_option_no_throw("--vary") != nullptr ? command : *app.get_subcommand("fit");
  std::vector<std::string> data;
  std::vector<std::string> settings;
  for (const ConfigEntry& entry : read_config(words.config)) {
    if (entry.option == "data" || entry.option == "set") {
      std::ranges::copy(entry.values, std::back_inserter(entry.option == "data" ? data : settings));
      continue;
    }
    const std::string name = entry.option == "model" ? "model" : "--" + entry.option;
    CLI::Option* option = fit.get_option_no_throw(name);
    if (option == nullptr || name == "--config" || name == "--help") {
      throw UserError(fmt::format("{}: error: there is no setting '{}'\n  'famc {} --help' lists them",
                                  entry.place, entry.option, fit.get_name()));
    }
    const CLI::Option* given = command.get_option_no_throw(name);
    if (entry.values.empty() || (given != nullptr && given->count() > 0)) continue;
    try {
      option->add_result(entry.values)->run_callback();
    } catch (const CLI::Error& error) {
      throw UserError(fmt::format("{}: error: {}", entry.place, error.what()));
    }
  }
  merge_pairs(data, words.data);
  merge_pairs(settings, words.settings);
}

void resolve(const Words& words, Arguments& arguments) {
  const std::string& command = arguments.command;
  const bool fits = command == "fit" || command == "compare" || command == "network";
  if ((fits || command == "check" || command == "explain") && arguments.models.empty())
    throw UserError("give a model: a .fam file, or a name from 'famc models'");
  if (fits && arguments.folder.empty()) throw UserError("give a folder for the results: --out DIR");
  if (words.resume && words.overwrite) throw UserError("give --resume or --overwrite, not both");
  if (arguments.fit.steps &&
      (arguments.fit.starts.value_or(1) != 1 || arguments.fit.max_steps != FitOptions{}.max_steps)) {
    throw UserError("--steps is one start of a fixed length, so it takes neither --starts nor --max-steps");
  }
  arguments.data.bindings = split_pairs(words.data, "--data", "PATH");
  arguments.data.keep = split_pairs(words.keep, "--keep", "PATH:COLUMN");
  arguments.data.most_variable = split_pairs(words.most_variable, "--most-variable", "N");
  arguments.data.labels = split_pairs(words.labels, "--labels", "PATH:COLUMN");
  arguments.settings = split_pairs(words.settings, "--set", "VALUE");
  if (!words.guide.empty()) arguments.settings.emplace_back("guide", words.guide);
  arguments.simulation.sizes = split_pairs(words.sizes, "--size", "N");
  arguments.simulation.fixed = split_pairs(words.fixed, "--fix", "NUMBER");
  if (words.resume) arguments.if_exists = IfExists::Resume;
  if (words.overwrite) arguments.if_exists = IfExists::Overwrite;
  std::ranges::transform(words.vary, std::back_inserter(arguments.vary), parse_variation);
}

}  // namespace

std::optional<Arguments> parse_arguments(int count, const char* const* words) {
  Arguments arguments;
  Words raw;
  CLI::App app("famc compiles factor models and fits them by variational inference.", "famc");
  app.get_formatter()->enable_footer_formatting(false);
  app.set_version_flag("--version", fmt::format("famc {}", version()));
  app.require_subcommand(0, 1);
  add_commands(app, arguments, raw);
  app.footer("'famc COMMAND --help' gives a command's options and an example.");
  try {
    app.parse(count, words);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    const std::string command =
        app.get_subcommands().empty() ? "" : app.get_subcommands().front()->get_name() + " ";
    throw UserError(fmt::format("{}\n  see 'famc {}--help'", error.what(), command));
  }
  if (app.get_subcommands().empty()) throw UserError("give a command\n\n" + app.help());
  if (!raw.config.empty()) apply_config(app, raw);
  resolve(raw, arguments);
  return arguments;
}

}  // namespace famc

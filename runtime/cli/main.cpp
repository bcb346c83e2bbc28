#include <fmt/format.h>

#include <chrono>
#include <cstdio>
#include <new>
#include <thread>

#include "compiler/error.hpp"
#include "runtime/cli/commands.hpp"
#include "runtime/cli/console.hpp"
#include "runtime/system/memory.hpp"
#include "runtime/system/platform.hpp"
#include "runtime/system/team.hpp"

namespace famc {

namespace {

int dispatch(const Arguments& arguments) {
  const std::map<std::string, int (*)(const Arguments&)> commands = {
      {"fit", run_fit},           {"compare", run_compare},    {"network", run_network},
      {"check", run_check},       {"explain", run_explain},    {"models", run_models},
      {"export", run_export},     {"predict", run_predict},    {"report", run_report},
      {"simulate", run_simulate}, {"score", run_score},        {"top", run_top},
      {"enrich", run_enrich},     {"associate", run_associate}};
  team::refuse_other_launchers();
  Context own = arguments.context;
  own.has_ranks = arguments.command == "fit" || arguments.command == "compare";
  if (!own.has_ranks && !team::leads()) return exit_success;
  own.progress = print_progress;
  own.notice = print_notice;
  const InContext in(own);
  const ProgressLine line;
  try {
    return commands.at(arguments.command)(arguments);
  } catch (const Cancelled&) {
    notify("Interrupted. To go on, add --resume.");
    return team::leads() ? exit_failure : exit_success;
  }
}

/// Most failures befall every rank, and the leader's ends the job before the others have repeated it.
void report_failure(const std::string& failure) {
  if (!team::leads()) std::this_thread::sleep_for(std::chrono::seconds(2));
  print_error(team::leads() ? failure
                            : fmt::format("rank {} of {}: {}", team::rank(), team::size(), failure));
}

int run(int count, const char* const* words) {
  survive_file_size_limit();
  const InContext in({.threads = team::take_cores(), .has_ranks = true});
  try {
    team::join();
    const std::optional<Arguments> arguments = parse_arguments(count, words);
    const int status = arguments ? dispatch(*arguments) : exit_success;
    team::leave();
    return status;
  } catch (const UserError& error) {
    report_failure(error.what());
    return exit_mistake;
  } catch (const std::bad_alloc&) {
    const MemoryLimit limit = available_memory();
    report_failure(
        fmt::format("out of memory: this needs more than the {} that {} leaves\n  ask for a job with more",
                    format_bytes(limit.bytes), limit.source));
  } catch (const std::logic_error& error) {
    report_failure(std::string("a fault in famc itself; please report it: ") + error.what());
  } catch (const std::exception& error) {
    report_failure(error.what());
  }
  return exit_failure;
}

}  // namespace

}  // namespace famc

int main(int count, char** words) { return famc::run(count, words); }

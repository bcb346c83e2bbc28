#include <fmt/format.h>
#include <omp.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <new>
#include <thread>

#include "compiler/error.hpp"
#include "runtime/cli/commands.hpp"
#include "runtime/cli/console.hpp"
#include "runtime/system/memory.hpp"
#include "runtime/system/team.hpp"

namespace famc {

namespace {

int dispatch(const Arguments& arguments) {
  const bool has_ranks = arguments.command == Command::Fit || arguments.command == Command::Compare;
  if (!has_ranks && !team::leads()) return exit_success;
  const InContext in({.threads = arguments.threads.value_or(0),
                      .memory = arguments.memory,
                      .held_by_others = 0,
                      .scratch = arguments.command == Command::Fit || arguments.command == Command::Compare ||
                                         arguments.command == Command::Network
                                     ? scratch_beside(arguments.folder)
                                     : "",
                      .has_ranks = has_ranks,
                      .progress = [](const Progress& now) {
                        if (progress_is_due())
                          print_progress(fmt::format("{} {:3.0f}%", now.task, 100 * now.share));
                      }});
  switch (arguments.command) {
    case Command::Fit: return run_fit(arguments);
    case Command::Check: run_check(arguments); break;
    case Command::Export: (arguments.file.format.empty() ? run_export : run_export_file)(arguments); break;
    case Command::Report: run_report(arguments); break;
    case Command::Predict: run_predict(arguments); break;
    case Command::Simulate: run_simulate(arguments); break;
    case Command::Explain: run_explain(arguments); break;
    case Command::Compare: return run_compare(arguments);
    case Command::Network: run_network(arguments); break;
    case Command::Score: run_score(arguments); break;
    case Command::Models: run_models(arguments); break;
  }
  return exit_success;
}

/// Most failures befall every rank, and the leader's ends the job before the others have repeated it.
void report(const std::string& failure) {
  if (!team::leads()) std::this_thread::sleep_for(std::chrono::seconds(2));
  print_error(team::leads() ? failure
                            : fmt::format("rank {} of {}: {}", team::rank(), team::size(), failure));
}

int run(int count, const char* const* words) {
  const InContext in({.has_ranks = true});
  try {
    team::join();
    const std::optional<Arguments> arguments = parse_arguments(count, words);
    const int status = arguments ? dispatch(*arguments) : exit_success;
    team::leave();
    return status;
  } catch (const UserError& error) {
    report(error.what());
    return exit_mistake;
  } catch (const std::bad_alloc&) {
    report("out of memory");
  } catch (const std::logic_error& error) {
    report(std::string("a fault in famc itself; please report it: ") + error.what());
  } catch (const std::exception& error) {
    report(error.what());
  }
  return exit_failure;
}

}  // namespace

}  // namespace famc

int main(int count, char** words) {
  const int status = famc::run(count, words);
  std::cout.flush();
  // Everything is written. HDF5's exit handler can crash on a file that a full disk kept it from closing.
  std::_Exit(status);
}

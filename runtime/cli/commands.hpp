#pragma once

#include "runtime/cli/arguments.hpp"

namespace famc {

inline constexpr int exit_success = 0;
inline constexpr int exit_failure = 1;
inline constexpr int exit_mistake = 2;  ///< the model, the data or the options are wrong

// Each returns the exit status.

int run_fit(const Arguments& arguments);
int run_compare(const Arguments& arguments);
int run_network(const Arguments& arguments);

int run_check(const Arguments& arguments);
int run_explain(const Arguments& arguments);
int run_models(const Arguments& arguments);
int run_export(const Arguments& arguments);
int run_predict(const Arguments& arguments);
int run_top(const Arguments& arguments);
int run_enrich(const Arguments& arguments);
int run_associate(const Arguments& arguments);
int run_report(const Arguments& arguments);
int run_simulate(const Arguments& arguments);
int run_score(const Arguments& arguments);

inline Program program_of(const Arguments& arguments, std::size_t index = 0) {
  return {load_sources(arguments.models[index]), arguments.settings, arguments.models[index]};
}

}  // namespace famc

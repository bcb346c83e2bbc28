#pragma once

#include "runtime/cli/arguments.hpp"

namespace famc {

inline constexpr int exit_success = 0;
inline constexpr int exit_failure = 1;
inline constexpr int exit_mistake = 2;  ///< the model, the data or the options are wrong

void run_check(const Arguments& arguments);
/// Returns the exit status.
int run_fit(const Arguments& arguments);
void run_export(const Arguments& arguments);
void run_export_file(const Arguments& arguments);
void run_report(const Arguments& arguments);
void run_predict(const Arguments& arguments);
void run_simulate(const Arguments& arguments);
void run_explain(const Arguments& arguments);
int run_compare(const Arguments& arguments);
void run_network(const Arguments& arguments);
void run_score(const Arguments& arguments);
void run_models(const Arguments& arguments);

}  // namespace famc

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/workflows/compare.hpp"
#include "runtime/workflows/network.hpp"

namespace famc {

/// The command line, merged with its `--config` file.
struct Arguments {
  std::string command;
  std::vector<std::string> models;
  Settings settings;
  Inputs data;
  FitOptions fit;
  std::string folder;  ///< `--out`, or the fit to read
  IfExists if_exists = IfExists::Refuse;
  std::optional<double> checkpoint_seconds;
  Context context{.held_by_others = 0};
  std::string name;  ///< what to export, predict or associate
  std::int64_t top_features = 10;
  std::string samples;
  Statistic statistic = Statistic::Mean;
  std::string new_axis;
  bool exact_labels = false;
  Stage stage = Stage::Words;
  SimulationOptions simulation;
  std::vector<Variation> vary;
  std::optional<int> random;
  CompareOptions comparison;
  bool refit = false;
  NetworkOptions network;
  std::string scores;
  std::string prior;
  bool overlap = false;
  bool json = false;
  std::optional<Format> format;
  std::string to;
  ReportOptions report;
};

/// Nothing if it has printed help or the version. A mistake is a UserError.
std::optional<Arguments> parse_arguments(int count, const char* const* words);

}  // namespace famc

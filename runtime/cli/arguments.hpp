#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "runtime/data/problem.hpp"
#include "runtime/engine/summaries/summarise.hpp"
#include "runtime/infer/fit.hpp"
#include "runtime/results/store/folder.hpp"

namespace famc {

enum class Command : std::uint8_t {
  Check,
  Fit,
  Export,
  Report,
  Predict,
  Simulate,
  Explain,
  Compare,
  Network,
  Score,
  Models
};

/// Of `compare` and `network`.
struct SearchOptions {
  std::vector<std::string> models;
  std::vector<std::string> vary;  ///< NAME=A,B
  std::optional<int> random;
  int seeds = 1;
  std::optional<double> holdout;
  bool refit = false;
};

/// Of `network` and `score`.
struct EdgeOptions {
  std::string stop = "validation";
  bool cross_validate = false;
  bool controls = false;
  std::int64_t top = 100000;
  std::string scores;
  std::string gold;
  std::string prior;
  bool overlap = false;
  bool json = false;
};

/// Of `export --format` and `report`.
struct FileOptions {
  std::string format;
  std::string to;
  std::vector<std::string> annotate;
  std::string gold;
};

/// The command line, merged with its `--config` file.
struct Arguments {
  Command command = Command::Check;
  std::string model;
  Settings settings;
  Inputs data;
  FitOptions fit;
  std::string folder;  ///< `--out`, or the fit to read
  IfExists if_exists = IfExists::Refuse;
  std::optional<double> checkpoint_seconds;
  std::optional<int> threads;
  std::optional<std::int64_t> memory;  ///< bytes
  std::string name;                    ///< what to export or predict
  Statistic statistic = Statistic::Mean;
  std::vector<std::pair<std::string, std::string>> sizes;  ///< of `simulate`
  std::vector<std::pair<std::string, std::string>> fixed;
  std::string new_axis;  ///< of `predict`
  bool exact_labels = false;
  Stage stage = Stage::Words;
  SearchOptions search;
  EdgeOptions edges;
  FileOptions file;
};

/// Nothing if it has printed help or the version. A mistake is a UserError.
std::optional<Arguments> parse_arguments(int count, const char* const* words);

}  // namespace famc

#pragma once

// One HTML page about a fit, a comparison or a network. The C++ gathers what to show as JSON, and the scripts
// in page/ draw it.

#include <string>
#include <string_view>
#include <vector>

#include "runtime/results/store/saved_fit.hpp"
#include "runtime/results/tables/table.hpp"

namespace famc {

struct ReportOptions {
  std::vector<std::string> annotate;  ///< PATH[:COLUMNS] for each
  std::string gold;                   ///< a network to score the fit's edges against
  std::string sets;                   ///< a GMT file to test the factors against
  bool always_sds = false;            ///< even of a fit so large that they take many minutes
};

struct Report {
  std::string html;
  std::vector<std::string> notes;  ///< a sentence each
};

struct Subject {
  std::string title;
  const Result* result = nullptr;
  std::string summary;  ///< the result's, which alone knows how the inputs were read; may be empty
  std::string tables;   ///< of a comparison or a network, from `tables_json`; may be empty
};

Report make_report(const Subject& subject, const ReportOptions& options);
/// As much of some tables as a page shows.
std::string tables_json(const std::map<std::string, Table>& tables);

/// The page's text up to its data, and after them. CMake builds both from page/.
extern const std::string_view page_start;
extern const std::string_view page_end;

}  // namespace famc

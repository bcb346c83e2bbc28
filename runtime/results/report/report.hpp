#pragma once

// One HTML page about a fit, a comparison or a network. The C++ gathers what to show as JSON, and the scripts
// in page/ draw it.

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace famc {

struct ReportOptions {
  std::vector<std::string> annotate;  ///< PATH[:COLUMNS] for each
  std::string gold;                   ///< a network to score the fit's edges against
};

struct Report {
  std::string html;
  std::vector<std::string> notes;  ///< a sentence each
};

/// `folder` is the `--out` of `fit`, `compare` or `network`.
Report make_report(const std::filesystem::path& folder, const ReportOptions& options);

/// The page's text up to its data, and after them. CMake builds both from page/.
extern const std::string_view page_start;
extern const std::string_view page_end;

}  // namespace famc

#pragma once

// The readers. Each returns a matrix, a label column or a long table's array, and throws a UserError
// that starts with the path. To add a format, add a function here and a line to read.cpp.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/data/formats/hdf5.hpp"
#include "runtime/data/labelled.hpp"
#include "runtime/data/progress.hpp"
#include "runtime/data/read.hpp"
#include "runtime/data/text/layout.hpp"
#include "runtime/data/text/lines.hpp"

namespace famc {

struct ReadRequest {
  std::string path;
  std::string selector;
  Wanted wanted;
  ProgressMeter* progress = nullptr;
};

inline constexpr const char* cells_first = "the format, in which cells come first";

LabelledArray read_table(LineReader& lines, const ReadRequest& request);
/// As in `3-10` or `3-`.
bool is_column_range(std::string_view item);

Layout find_table_layout(const LineReader& lines, const std::string& selector);

struct LongSelector {
  std::vector<std::string> items;   ///< AXIS=COLUMN for each wanted axis, and perhaps a column of values
  std::optional<std::string> view;  ///< whose rows alone are wanted
};

/// Nothing if the table is a wide one.
std::optional<LongSelector> find_long_selector(const LineReader& lines, const Layout& layout,
                                               const ReadRequest& request);
LabelledArray read_long_table(LineReader& lines, const Layout& layout, const LongSelector& selector,
                              const Wanted& wanted);

/// What the columns `view` and `group` of MOFA2's long table hold.
struct LongViews {
  std::vector<std::string> views;
  std::string group_selector;
};

LongViews find_long_views(LineReader& lines, const std::string& selector);

LabelledArray read_gmt(LineReader& lines, const ReadRequest& request);

/// Takes its labels from the 10x files beside it, if there are any.
LabelledArray read_matrix_market(LineReader& lines, const ReadRequest& request);
/// Turns a bare matrix into a 10x one if barcodes and features lie beside it, and says whether they do.
bool add_tenx_labels(LabelledArray& matrix, const ReadRequest& request);
LabelledArray read_tenx_folder(const ReadRequest& request);
LabelledArray read_tenx_hdf5(const Hdf5Node& root, const ReadRequest& request);

/// Both h5ad and h5mu.
LabelledArray read_anndata(const Hdf5Node& root, const ReadRequest& request);
std::vector<std::string> modalities_of(const Hdf5Node& root);
/// Whether an h5mu's modalities are sets of samples that share their features.
bool modalities_are_groups(const Hdf5Node& root);

LabelledArray read_loom(const Hdf5Node& root, const ReadRequest& request);

}  // namespace famc

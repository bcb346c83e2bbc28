// Loom: a dense genes x cells matrix, its layers, and a table of attributes for each side.

#include <fmt/format.h>

#include <utility>

#include "runtime/data/allocate.hpp"
#include "runtime/data/formats/formats.hpp"
#include "runtime/data/formats/hdf5_arrays.hpp"
#include "runtime/system/wording.hpp"

namespace famc {
namespace {

/// The format names no attribute as the labels; these are the ones that loompy, scanpy and Seurat write.
Dimension read_side(const Hdf5Node& root, bool cells) {
  const std::string item = cells ? "column" : "row";
  const Hdf5Node table = root[cells ? "col_attrs" : "row_attrs"];
  using Names = std::vector<std::string>;
  for (const std::string& name : cells ? Names{"CellID", "obs_names", "cell_names"}
                                       : Names{"Gene", "var_names", "gene_names", "Accession"}) {
    if (!table.has(name)) continue;
    Dimension side = labelled_dimension(item, table[name].strings());
    side.origin = table[name].name();
    return side;
  }
  return numbered_dimension(item, matrix_shape(root["matrix"])[cells ? 1 : 0]);
}

}  // namespace

LabelledArray read_loom(const Hdf5Node& root, const ReadRequest& request) {
  const std::string selector = request.selector.empty() ? "matrix" : request.selector;
  const std::size_t slash = selector.find('/');
  const std::string part = selector.substr(0, slash);
  const std::string rest = slash == std::string::npos ? "" : selector.substr(slash + 1);
  LabelledArray array;
  if (part == "col_attrs" || part == "row_attrs") {
    const Hdf5Node table = root[part];
    const auto reader = [&](const std::string& name) { return table[name].strings(); };
    array = read_table_columns(table, read_side(root, part == "col_attrs"), picked_names(table, rest), reader,
                               request.wanted.labels);
  } else {
    const Hdf5Node matrix = rest.empty() ? root[part] : root[part][rest];
    array = read_matrix(matrix, read_side(root, false), read_side(root, true), request.progress);
    array.reversed = !array.reversed;
    array.orientation = cells_first;
  }
  array.format = "loom";
  return array;
}

}  // namespace famc

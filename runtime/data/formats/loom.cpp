// Loom: a dense genes x cells matrix, its layers, and a table of attributes for each side.

#include <utf8proc.h>

#include <array>
#include <charconv>
#include <utility>

#include "runtime/data/allocate.hpp"
#include "runtime/data/formats/formats.hpp"
#include "runtime/data/formats/hdf5_arrays.hpp"
#include "runtime/system/wording.hpp"

namespace famc {
namespace {

/// Loom keeps to ASCII, and writes any other character as in `&#947;`.
std::string unescaped(std::string text) {
  for (std::size_t at = text.find("&#"); at != std::string::npos; at = text.find("&#", at + 1)) {
    const bool is_hex = text[at + 2] == 'x';
    utf8proc_int32_t point = 0;
    const char* stop =
        std::from_chars(&text[at + (is_hex ? 3 : 2)], text.data() + text.size(), point, is_hex ? 16 : 10).ptr;
    if (*stop != ';' || point <= 0 || !utf8proc_codepoint_valid(point)) continue;
    std::array<utf8proc_uint8_t, 4> bytes{};
    const auto length = utf8proc_encode_char(point, bytes.data());
    text.replace(at, stop + 1 - &text[at], std::string(bytes.begin(), bytes.begin() + length));
  }
  return text;
}

std::vector<std::string> read_texts(const Hdf5Node& attribute) {
  std::vector<std::string> texts = attribute.strings();
  for (std::string& text : texts) text = unescaped(std::move(text));
  return texts;
}

/// The format names no attribute as the labels; these are the ones that loompy, scanpy and Seurat write.
Dimension read_side(const Hdf5Node& root, bool cells, std::vector<std::string>& notes) {
  const std::string item = cells ? "column" : "row";
  const Hdf5Node table = root[cells ? "col_attrs" : "row_attrs"];
  using Names = std::vector<std::string>;
  for (const std::string& name : cells ? Names{"CellID", "obs_names", "cell_names"}
                                       : Names{"Gene", "var_names", "gene_names", "Accession"}) {
    if (!table.has(name)) continue;
    Dimension side = labelled_dimension(item, read_texts(table[name]));
    if (const auto note = cells ? std::nullopt : make_unique(side.labels)) notes.push_back(*note);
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
  std::vector<std::string> notes;
  if (part == "col_attrs" || part == "row_attrs") {
    const Hdf5Node table = root[part];
    Dimension rows = read_side(root, part == "col_attrs", notes);
    const auto reader = [&](const std::string& name) { return StoredColumn{read_texts(table[name])}; };
    if (const std::int64_t width = table.has(rest) ? matrix_shape(table[rest])[1] : 1; width > 1) {
      array =
          read_matrix(table[rest], std::move(rows), numbered_dimension("column", width), request.progress);
    } else {
      array = read_table_columns(table, std::move(rows), picked_names(table, rest), reader, request.wanted);
    }
  } else {
    const Hdf5Node matrix = rest.empty() ? root[part] : root[part][rest];
    array =
        read_matrix(matrix, read_side(root, false, notes), read_side(root, true, notes), request.progress);
    array.reversed = !array.reversed;
    array.orientation = cells_first;
  }
  array.format = "loom";
  array.notes = std::move(notes);
  return array;
}

}  // namespace famc

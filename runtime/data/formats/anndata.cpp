// h5ad of every vintage, and h5mu, which holds one such object for each modality.

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "runtime/data/formats/formats.hpp"
#include "runtime/data/formats/hdf5_arrays.hpp"
#include "runtime/data/formats/stored_matrix.hpp"
#include "runtime/system/wording.hpp"

namespace famc {
namespace {

using Names = std::vector<std::string>;

/// What comes before the first slash, and what after.
std::pair<std::string, std::string> split_path(const std::string& path) {
  const std::size_t slash = path.find('/');
  return {path.substr(0, slash), slash == std::string::npos ? "" : path.substr(slash + 1)};
}

/// A plain array of text or numbers, or a nullable one.
Names read_plain_column(const Hdf5Node& column) {
  if (!column.is_group()) return column.strings();
  Names texts = column["values"].strings();
  const std::vector<std::int32_t> mask = column["mask"].numbers<std::int32_t>();
  if (mask.size() != texts.size()) column.fail("its mask and its values differ in length");
  for (std::size_t i = 0; i < texts.size(); ++i) {
    if (mask[i] != 0) texts[i].clear();
  }
  return texts;
}

StoredColumn decode(const Hdf5Node& codes, const Hdf5Node& categories) {
  const Names names = read_plain_column(categories);
  Names texts;
  for (const std::int64_t code : codes.numbers<std::int64_t>()) {
    if (code < -1 || code >= std::ssize(names)) codes.fail(fmt::format("the code {} has no category", code));
    texts.push_back(code < 0 ? "" : names[code]);
  }
  return {.texts = std::move(texts), .is_categorical = true};
}

/// Categories are beside their codes since anndata 0.8, in `__categories` in 0.7, and in `uns` before that.
StoredColumn read_column(const Hdf5Node& object, const Hdf5Node& frame, const std::string& name) {
  const Hdf5Node column = frame[name];
  if (column.has("codes")) return decode(column["codes"], column["categories"]);
  if (frame.has("__categories") && frame["__categories"].has(name))
    return decode(column, frame["__categories"][name]);
  if (!frame.is_group() && !column.is_text() && object.has("uns") &&
      object["uns"].has(name + "_categories")) {
    return decode(column, object["uns"][name + "_categories"]);
  }
  return {.texts = read_plain_column(column)};
}

Dimension read_index(const Hdf5Node& object, const Hdf5Node& frame, const std::string& item) {
  std::string name = frame.text_attribute("_index");
  if (name.empty()) name = frame.is_group() || frame.children().empty() ? "_index" : frame.children()[0];
  Dimension dimension = labelled_dimension(item, read_column(object, frame, name).texts);
  dimension.origin = frame.name() + " names";
  return dimension;
}

/// Before anndata 0.7, `raw/X` was called `raw.X`.
std::optional<Hdf5Node> find_raw(const Hdf5Node& object, const std::string& part) {
  if (object.has("raw") && object["raw"].has(part)) return object["raw"][part];
  if (object.has("raw." + part)) return object["raw." + part];
  return std::nullopt;
}

bool has_x(const Hdf5Node& object) {
  return object.has("X") && object["X"].text_attribute("encoding-type") != "null";
}

[[noreturn]] void refuse_selector(const Hdf5Node& object, const std::string& selector) {
  Names parts;
  if (has_x(object)) parts.emplace_back("X");
  if (find_raw(object, "X")) parts.emplace_back("raw/X");
  for (const std::string group : {"layers", "obsm", "varm", "obsp", "varp", "obs", "var"}) {
    if (!object.has(group)) continue;
    for (const std::string& name : object[group].children()) {
      if (name != "__categories") parts.push_back(fmt::format("{}/{}", group, name));
    }
  }
  object.fail(fmt::format("there is no matrix {}\n  pick a part as PATH:PART; it holds {}",
                          in_quotes(selector), some_of(parts, 40)));
}

LabelledArray read_frame(const Hdf5Node& object, const Hdf5Node& frame, Dimension rows, const Names& names,
                         const Wanted& wanted) {
  const auto reader = [&](const std::string& name) { return read_column(object, frame, name); };
  return read_table_columns(frame, std::move(rows), names, reader, wanted);
}

/// An entry of `obsm` or `varm`: a matrix with numbered columns, or a data frame.
LabelledArray read_annotation(const Hdf5Node& object, const Hdf5Node& group, Dimension rows,
                              const std::string& selector, const ReadRequest& request) {
  const auto [name, columns] = split_path(selector);
  const Hdf5Node node = group[name];
  if (const auto order = node.attribute("column-order")) {
    const Names names = columns.empty() ? order->strings() : picked_names(node, columns);
    return read_frame(object, node, std::move(rows), names, request.wanted);
  }
  if (!columns.empty()) refuse_selector(object, group.name() + "/" + selector);
  return read_matrix(node, std::move(rows), numbered_dimension("column", matrix_shape(node)[1]),
                     request.progress);
}

LabelledArray read_object(const Hdf5Node& object, const std::string& selector, const ReadRequest& request) {
  const auto [part, rest] = split_path(selector);
  const auto side = [&](const std::string& name) {
    return read_index(object, object[name], name == "obs" ? "row" : "column");
  };
  const auto cells_by = [&](const Hdf5Node& node, Dimension features) {
    LabelledArray matrix = open_matrix(node, side("obs"), std::move(features));
    if (!request.wanted.may_stay_unread) read_whole(matrix, request.progress);
    matrix.orientation = cells_first;
    return matrix;
  };
  if (selector == "X" && has_x(object)) return cells_by(object["X"], side("var"));
  if (selector == "raw" || selector == "raw/X" || selector == "raw.X") {
    const auto matrix = find_raw(object, "X");
    const auto features = find_raw(object, "var");
    if (matrix && features) return cells_by(*matrix, read_index(object, *features, "column"));
  }
  if (!object.has(part)) refuse_selector(object, selector);
  const Hdf5Node group = object[part];
  if (part == "obs" || part == "var")
    return read_frame(object, group, side(part), picked_names(group, rest), request.wanted);
  if (rest.empty()) refuse_selector(object, selector);
  if (part == "layers") return cells_by(group[rest], side("var"));
  if (part == "obsm" || part == "varm")
    return read_annotation(object, group, side(part.substr(0, 3)), rest, request);
  if (part == "obsp" || part == "varp") {
    return read_matrix(group[rest], side(part.substr(0, 3)), side(part.substr(0, 3)), request.progress);
  }
  refuse_selector(object, selector);
}

}  // namespace

Names modalities_of(const Hdf5Node& root) {
  if (!root.has("mod")) return {};
  const Hdf5Node group = root["mod"];
  Names names = group.children();
  if (const auto stated = group.attribute("mod-order")) {
    const Names order = stated->strings();
    std::ranges::stable_sort(names, {},
                             [&](const std::string& name) { return std::ranges::find(order, name); });
  }
  return names;
}

bool modalities_are_groups(const Hdf5Node& root) {
  return root.has("mod") && root.text_attribute("axis") == "1";
}

LabelledArray read_anndata(const Hdf5Node& root, const ReadRequest& request) {
  std::string selector = request.selector.substr(request.selector.starts_with('/') ? 1 : 0);
  Hdf5Node object = root;
  if (root.has("mod")) {
    const Names modalities = modalities_of(root);
    const auto [first, rest] = split_path(selector.starts_with("mod/") ? selector.substr(4) : selector);
    if (std::ranges::count(modalities, first) > 0) {
      object = root["mod"][first];
      selector = rest;
    } else if (rest.empty() || !root.has(first)) {
      if (modalities.size() != 1) {
        root.fail("pick a modality, as in PATH:NAME or PATH:NAME/layers/counts\n  it holds " +
                  some_of(modalities, 20));
      }
      object = root["mod"][modalities[0]];
    }
  }
  LabelledArray array = read_object(object, selector.empty() ? "X" : selector, request);
  array.format = root.has("mod") ? "h5mu" : "h5ad";
  array.is_group = modalities_are_groups(root);
  return array;
}

}  // namespace famc

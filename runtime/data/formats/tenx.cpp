// Cell Ranger's matrices: a folder around a Matrix Market file, or one HDF5 file.

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include "compiler/error.hpp"
#include "runtime/data/fields.hpp"
#include "runtime/data/formats/formats.hpp"
#include "runtime/data/formats/hdf5_arrays.hpp"
#include "runtime/data/sparse_rows.hpp"
#include "runtime/system/wording.hpp"

namespace famc {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;

/// `types` and `genomes` are empty where the file does not give them.
struct Features {
  Names ids;
  Names symbols;
  Names types;
  Names genomes;
};

Names distinct(const Names& names) {
  TextColumn column;
  for (const std::string& name : names) {
    if (!name.empty()) column.add(name);
  }
  return column.names;
}

/// Labels a cells x features matrix and keeps the features that the selector's items pick.
void select_features(LabelledArray& matrix, const Features& features, Names items, const std::string& path) {
  const bool by_id = std::erase(items, "ids") > 0;
  const bool all = std::erase(items, "all") > 0;
  const Names types = distinct(features.types);
  const Names genomes = distinct(features.genomes);
  const auto has = [](const Names& names, const std::string& name) {
    return std::ranges::count(names, name) > 0;
  };
  Names wanted_types;
  Names wanted_genomes;
  for (const std::string& item : items) {
    if (!has(types, item) && !has(genomes, item)) {
      Names choices = {"ids", "all"};
      choices.insert(choices.end(), types.begin(), types.end());
      choices.insert(choices.end(), genomes.begin(), genomes.end());
      throw UserError(fmt::format("{}: there is no {} to pick\n  the choices are {}", path, in_quotes(item),
                                  some_of(choices, 20)));
    }
    (has(types, item) ? wanted_types : wanted_genomes).push_back(item);
  }
  if (!all && wanted_types.empty() && types.size() > 1) {
    if (!has(types, "Gene Expression")) {
      throw UserError(
          fmt::format("{}: there are features of the types {}\n  pick one as PATH:TYPE, or all as PATH:all",
                      path, some_of(types, 20)));
    }
    wanted_types = {"Gene Expression"};
    matrix.notes.push_back(
        fmt::format("of {}, only 'Gene Expression' was read; pick another as PATH:TYPE, or PATH:all",
                    some_of(types, 20)));
  }

  Names labels;
  std::vector<std::int32_t> places(features.ids.size(), -1);
  for (std::size_t i = 0; i < places.size(); ++i) {
    if (!wanted_types.empty() && !has(wanted_types, features.types[i])) continue;
    if (!wanted_genomes.empty() && !has(wanted_genomes, features.genomes[i])) continue;
    places[i] = static_cast<std::int32_t>(labels.size());
    labels.push_back(by_id ? features.ids[i] : features.symbols[i]);
  }
  if (labels.size() < places.size() && matrix.sparse) move_columns(*matrix.sparse, places);
  if (const auto note = make_unique(labels))
    matrix.notes.push_back(*note + "; PATH:ids labels features by their IDs");
  matrix.dimensions[1] = labelled_dimension("feature", std::move(labels));
  matrix.reversed = false;
  matrix.orientation = cells_first;
}

/// Repositories put a prefix before each of the three names, as in GSM1_matrix.mtx.gz.
std::optional<fs::path> find_beside(const fs::path& matrix, const Names& stems) {
  const std::string name = matrix.filename().string();
  const std::size_t stem_at = lower_case(name).rfind("matrix.mtx");
  if (stem_at == std::string::npos) return std::nullopt;
  for (const std::string& stem : stems) {
    for (const char* ending : {".gz", ""}) {
      fs::path path = matrix.parent_path() / (name.substr(0, stem_at) + stem + ending);
      if (fs::exists(path)) return path;
    }
  }
  return std::nullopt;
}

/// The first three columns of a list of labels; a column that the file lacks is empty.
std::vector<Names> read_label_file(const fs::path& path, const Dimension& side) {
  std::vector<Names> columns(3);
  for (LineReader lines(path.string(), nullptr); !lines.block().empty(); lines.advance()) {
    for (const Line& line : lines.block()) {
      if (columns[0].empty() && line.text.starts_with("# ")) continue;
      const Names fields = split_fields(line.text, '\t');
      for (std::size_t i = 0; i < std::min(columns.size(), fields.size()); ++i)
        columns[i].push_back(fields[i]);
    }
  }
  for (const Names& column : columns) {
    if (column.size() != side.labels.size() && (!column.empty() || &column == columns.data())) {
      throw UserError(fmt::format("{}: there are {} for the matrix's {}", path.string(),
                                  counted(std::ssize(column), "label"),
                                  counted(std::ssize(side.labels), side.item)));
    }
  }
  return columns;
}

/// As Cell Ranger ATAC names them in its HDF5 file.
Names name_peaks(const fs::path& path, const std::vector<Names>& columns) {
  if (columns[2].empty())
    throw UserError(path.string() + ": a peak needs a chromosome, a start and an end, separated by tabs");
  Names peaks;
  for (std::size_t i = 0; i < columns[0].size(); ++i)
    peaks.push_back(fmt::format("{}:{}-{}", columns[0][i], columns[1][i], columns[2][i]));
  return peaks;
}

}  // namespace

bool add_tenx_labels(LabelledArray& matrix, const ReadRequest& request) {
  const auto barcodes = find_beside(request.path, {"barcodes.tsv"});
  const auto features = find_beside(request.path, {"features.tsv", "genes.tsv", "peaks.bed"});
  if (!barcodes && !features) return false;
  if (!barcodes || !features) {
    throw UserError(fmt::format("{}: the {} that belongs beside it is missing", request.path,
                                barcodes ? "features.tsv, genes.tsv or peaks.bed" : "barcodes.tsv"));
  }
  std::vector<Names> columns = read_label_file(*features, matrix.dimensions[1]);
  if (features->stem().extension() == ".bed" || features->extension() == ".bed")
    columns = {name_peaks(*features, columns), {}, {}};
  matrix.dimensions[0] = labelled_dimension("barcode", read_label_file(*barcodes, matrix.dimensions[0])[0]);
  matrix.format = "10x Matrix Market";
  select_features(
      matrix,
      {.ids = columns[0], .symbols = columns[columns[1].empty() ? 0 : 1], .types = columns[2], .genomes = {}},
      selector_items(request.selector), request.path);
  return true;
}

LabelledArray read_tenx_folder(const ReadRequest& request) {
  Names names;
  for (const auto& entry : fs::directory_iterator(request.path))
    names.push_back(entry.path().filename().string());
  std::ranges::sort(names);
  Names matrices = names;
  std::erase_if(matrices, [](const std::string& name) {
    return !lower_case(name).ends_with("matrix.mtx") && !lower_case(name).ends_with("matrix.mtx.gz");
  });
  if (matrices.size() == 2 && matrices[0] + ".gz" == matrices[1]) matrices.pop_back();
  if (matrices.size() != 1) {
    throw UserError(
        fmt::format("{}: a folder must hold one matrix.mtx with its barcodes and features\n"
                    "  name a file in it instead; it holds {}",
                    request.path, some_of(matrices.empty() ? names : matrices, 20)));
  }
  ReadRequest inner = request;
  inner.path = (fs::path(request.path) / matrices[0]).string();
  LineReader lines(inner.path, request.progress);
  if (lines.block().empty()) throw UserError(inner.path + ": the file is empty");
  return read_matrix_market(lines, inner);
}

LabelledArray read_tenx_hdf5(const Hdf5Node& root, const ReadRequest& request) {
  // Since Cell Ranger 3 there is one group, called matrix; before, there was one for each genome.
  Names groups = root.children();
  std::erase_if(groups, [&](const std::string& name) { return !root[name].has("barcodes"); });
  if (groups.empty()) {
    root.fail("this HDF5 file is not h5ad, h5mu, loom or 10x\n  it holds " + some_of(root.children(), 20));
  }
  Names items = selector_items(request.selector);
  const auto chosen = std::ranges::find_first_of(groups, items);
  if (chosen == groups.end() && groups.size() > 1) {
    root.fail(fmt::format("there is a matrix for each of the genomes {}\n  pick one as PATH:GENOME",
                          some_of(groups, 20)));
  }
  const std::string name = chosen == groups.end() ? groups[0] : *chosen;
  std::erase(items, name);
  const Hdf5Node group = root[name];

  Features features;
  if (group.has("features")) {
    const Hdf5Node table = group["features"];
    features.ids = table["id"].strings();
    features.symbols = table["name"].strings();
    if (table.has("feature_type")) features.types = table["feature_type"].strings();
    if (table.has("genome")) features.genomes = table["genome"].strings();
  } else {
    features.ids = group["genes"].strings();
    features.symbols = group["gene_names"].strings();
  }
  LabelledArray matrix;
  matrix.format = "10x HDF5";
  matrix.dimensions = {labelled_dimension("barcode", group["barcodes"].strings()), {}};
  const std::size_t cells = matrix.dimensions[0].labels.size();
  const std::size_t count = features.ids.size();
  const auto fits = [&](const Names& column) { return column.empty() || column.size() == count; };
  const std::vector<std::int64_t> shape = {static_cast<std::int64_t>(count),
                                           static_cast<std::int64_t>(cells)};
  if (group["shape"].numbers<std::int64_t>() != shape || features.symbols.size() != count ||
      !fits(features.types) || !fits(features.genomes)) {
    group.fail("its shape does not agree with its barcodes and features");
  }
  matrix.sparse = read_compressed(group, cells, count, request.progress);
  select_features(matrix, features, items, request.path);
  return matrix;
}

}  // namespace famc

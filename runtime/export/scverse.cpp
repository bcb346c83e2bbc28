// h5ad and h5mu, in the on-disk encoding of anndata 0.8 and later.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <set>

#include "runtime/export/export.hpp"
#include "runtime/export/hdf5_output.hpp"
#include "runtime/store/version.hpp"
#include "runtime/svi/summarise.hpp"

namespace famc {
namespace {

using Names = std::vector<std::string>;
using Places = std::vector<std::int64_t>;

Hdf5Output encoded(const Hdf5Output& object, const std::string& type, const std::string& version = "0.2.0") {
  return object.set("encoding-type", type).set("encoding-version", version);
}

Hdf5Output dict(const Hdf5Output& parent, const std::string& name) {
  return encoded(parent.group(name), "dict", "0.1.0");
}

template <class Value>
void put(const Hdf5Output& parent, const std::string& name, const std::vector<Value>& values,
         const Shape& shape) {
  constexpr bool is_text = std::is_same_v<Value, std::string>;
  const char* scalar = is_text ? "string" : "numeric-scalar";
  encoded(parent.array(name, values, shape), shape.empty() ? scalar : is_text ? "string-array" : "array");
}

template <class Value>
void put(const Hdf5Output& parent, const std::string& name, const std::vector<Value>& values) {
  put(parent, name, values, {values.size()});
}

template <class Value>
void put_scalar(const Hdf5Output& parent, const std::string& name, const Value& value) {
  put(parent, name, std::vector{value}, {});
}

/// An entry of `obsm` or `varm`. One with names for its columns becomes a data frame.
struct Block {
  std::string name;
  std::size_t width = 0;
  std::vector<float> values;
  Names columns;
};

/// The samples or the features, with all that lies along them.
struct Margin {
  Names labels;
  std::vector<Annotation> columns;
  std::vector<Block> blocks;
};

void put_frame(const Hdf5Output& parent, const std::string& name, const Names& labels,
               const std::vector<Annotation>& columns) {
  const Hdf5Output frame = encoded(parent.group(name), "dataframe").set("_index", std::string("_index"));
  put(frame, "_index", labels);
  Names order;
  for (const Annotation& column : columns) {
    // A column's name is also that of its dataset.
    std::string key = column.name;
    std::ranges::replace(key, '/', '_');
    while (key.empty() || key == "." || key == "_index" || std::ranges::count(order, key) > 0) key += '_';
    order.push_back(key);
    if (column.levels.empty()) {
      put(frame, key, column.values);
      continue;
    }
    const Hdf5Output group = encoded(frame.group(key), "categorical").set("ordered", false);
    std::vector<std::int32_t> codes(column.values.size());
    std::ranges::transform(column.values, codes.begin(),
                           [](float code) { return std::isnan(code) ? -1 : static_cast<int>(code); });
    put(group, "codes", codes);
    put(group, "categories", column.levels);
  }
  frame.set("column-order", order);
}

/// Returns the group of the blocks.
Hdf5Output put_margin(const Hdf5Output& object, const std::string& name, const Margin& margin) {
  put_frame(object, name, margin.labels, margin.columns);
  const Hdf5Output group = dict(object, name + "m");
  for (const Block& block : margin.blocks) {
    if (block.columns.empty()) {
      put(group, block.name, block.values, {margin.labels.size(), block.width});
      continue;
    }
    std::vector<Annotation> columns(block.width);
    for (std::size_t at = 0; at < block.values.size(); ++at)
      columns[at % block.width].values.push_back(block.values[at]);
    for (std::size_t column = 0; column < block.width; ++column) columns[column].name = block.columns[column];
    put_frame(group, block.name, margin.labels, columns);
  }
  return group;
}

/// The stored entries of the given rows, with NaN stored for what is missing.
SparseRows compressed_rows(const Observed& observed, const Places& rows) {
  const SparseRows& all = *observed.array->sparse;
  bool has_all_columns = true;
  for (std::int64_t column = 0; column < observed.columns; ++column)
    has_all_columns = has_all_columns && observed.is_present(1, column);
  SparseRows kept{.offsets = {0}};
  std::vector<float> values(observed.columns);
  for (const std::int64_t row : rows) {
    if (has_all_columns && observed.is_present(0, row) && observed.holes(row).empty()) {
      for (std::int64_t at = all.offsets[row]; at < all.offsets[row + 1]; ++at) {
        kept.columns.push_back(all.columns[at]);
        kept.values.push_back(all.values[at]);
      }
    } else {
      read_row(observed, row, values);
      for (std::int32_t column = 0; column < observed.columns; ++column) {
        if (values[column] == 0) continue;
        kept.columns.push_back(column);
        kept.values.push_back(values[column]);
      }
    }
    kept.offsets.push_back(std::ssize(kept.values));
  }
  return kept;
}

void put_data(const Hdf5Output& object, const Observed& observed, const Places& rows) {
  if (!observed.array->sparse) {
    const auto fill = [&](std::size_t row, std::span<float> values) {
      read_row(observed, rows[row], values);
    };
    encoded(object.rows("X", rows.size(), observed.columns, fill), "array");
    return;
  }
  const SparseRows sparse = compressed_rows(observed, rows);
  const Hdf5Output group = encoded(object.group("X"), "csr_matrix", "0.1.0");
  group.set("shape", Places{std::ssize(rows), observed.columns});
  group.list("indptr", sparse.offsets);
  group.list("indices", sparse.columns);
  group.list("data", sparse.values);
}

void put_settings(const Hdf5Output& object, const Exported& exported) {
  const Problem& problem = exported.saved.problem;
  const Fit& fit = exported.saved.fit;
  const FactorTable& table = exported.factors.table;
  const Hdf5Output own = dict(dict(object, "uns"), "famc");
  put_scalar(own, "version", std::string(version()));
  put_scalar(own, "model", problem.sources.main);
  put_scalar(own, "source", problem.sources.files.at(problem.sources.main));
  put_scalar(own, "status", std::string(status_name(fit.status)));
  put_scalar(own, "steps", fit.steps);
  put_scalar(own, "elbo", fit.elbo);
  put_scalar(own, "seed", static_cast<std::int64_t>(exported.saved.options.seed));
  const Hdf5Output options = dict(own, "options");
  for (const auto& [name, value] : problem.model.options) put_scalar(options, name, value);
  put(own, "factors", table.factors);
  encoded(own.flags("active", table.active, {table.active.size()}), "array");
  const Hdf5Output shares = dict(own, "variance_explained");
  const Hdf5Output totals = dict(own, "total_variance_explained");
  for (std::size_t view = 0; view < table.views.size(); ++view) {
    put(shares, exported.factors.views[view].name, table.views[view].overall.per_factor);
    put_scalar(totals, exported.factors.views[view].name, table.views[view].overall.total);
  }
}

Margin margin_of(const Estimates& side, const std::string& key, std::size_t factors) {
  return {.labels = {side.labels.begin(), side.labels.end()},
          .blocks = {{key, factors, side.mean}, {key + "_sd", factors, side.sd}}};
}

/// The samples, then each view's features. Each also gets the posterior means of the other latents along it:
/// all the vectors, and the matrices that the model itself declares, unless they are as large as the data.
std::vector<Margin> gather_margins(const Exported& exported) {
  const FactorMatrices& factors = exported.factors;
  Problem& problem = exported.saved.problem;
  const Graph& graph = *problem.model.graph;
  std::vector<Margin> margins{margin_of(factors.scores, "X_famc", factors.table.factors.size())};
  margins[0].columns = exported.annotations;
  std::vector<const Estimates*> sides{&factors.scores};
  for (const ViewMatrices& view : factors.views) {
    margins.push_back(margin_of(view.loadings, "LFs", factors.table.factors.size()));
    sides.push_back(&view.loadings);
  }

  const auto is_margin = [&](Axis axis) {
    return std::ranges::count(sides, graph.original(axis), &Estimates::axis) > 0;
  };
  std::vector<Request> requests;
  std::vector<std::pair<std::size_t, std::string>> targets;
  for (std::size_t side = 0; side < sides.size(); ++side) {
    const std::string prefix = side == 0 ? "" : factors.views[side - 1].name + ".";
    for (const Quantity& quantity : problem.model.quantities) {
      std::vector<Axis> axes = quantity.axes;
      const std::string name = quantity.name.substr(quantity.name.starts_with(prefix) ? prefix.size() : 0);
      if (!quantity.value->is_random() || quantity.name == sides[side]->name) continue;
      if (std::erase(axes, sides[side]->axis) != 1 || axes.size() > 1) continue;
      if (!axes.empty() && (is_margin(axes[0]) || name.find('.') != std::string::npos)) continue;
      axes.insert(axes.begin(), sides[side]->axis);
      requests.push_back({quantity.value, axes});
      targets.emplace_back(side, name);
    }
  }
  if (requests.empty()) return margins;
  auto means = summarise(problem.model, problem.data, exported.saved.fit.posterior, requests);
  for (std::size_t index = 0; index < requests.size(); ++index) {
    const auto& [side, name] = targets[index];
    if (requests[index].axes.size() == 1) {
      margins[side].columns.push_back({"famc_" + name, {}, std::move(means[index])});
      continue;
    }
    const Axis across = graph.original(requests[index].axes[1]);
    const bool labelled = is_labelled(problem.model, across);
    margins[side].blocks.push_back({"famc_" + name, static_cast<std::size_t>(graph.size(across)),
                                    std::move(means[index]),
                                    labelled ? problem.data.labels[across] : Names()});
  }
  return margins;
}

/// All views' features, one after another, with their loadings. Names that repeat get their view's before
/// them.
Margin stack_features(const Exported& exported, const std::vector<Margin>& margins, bool qualify) {
  Margin all{.columns = {{.name = "view"}}, .blocks = {margins[1].blocks[0], margins[1].blocks[1]}};
  for (Block& block : all.blocks) block.values.clear();
  for (std::size_t view = 0; view + 1 < margins.size(); ++view) {
    const Margin& own = margins[view + 1];
    const std::string& name = exported.factors.views[view].name;
    all.columns[0].levels.push_back(name);
    for (const std::string& label : own.labels) {
      all.labels.push_back(qualify ? name + ":" + label : label);
      all.columns[0].values.push_back(static_cast<float>(view));
    }
    for (std::size_t block = 0; block < all.blocks.size(); ++block)
      std::ranges::copy(own.blocks[block].values, std::back_inserter(all.blocks[block].values));
  }
  return all;
}

bool has_repeats(const Names& names) { return std::set(names.begin(), names.end()).size() < names.size(); }

/// Gives repeats the endings -1, -2 and so on, as anndata does, and says whether there were any.
bool make_unique(Names& names) {
  std::set taken(names.begin(), names.end());
  if (taken.size() == names.size()) return false;
  std::map<std::string, int> endings;
  for (std::string& name : names) {
    const auto [entry, is_first] = endings.emplace(name, 0);
    if (is_first) continue;
    do {
      name = fmt::format("{}-{}", entry->first, ++entry->second);
    } while (!taken.insert(name).second);
  }
  return true;
}

/// For each of `size` labels, its place from 1 among `places`, or 0; and whether it has one.
void put_membership(const Hdf5Output& map, const Hdf5Output& blocks, const std::string& name,
                    const Places& places, std::size_t size) {
  std::vector<std::int32_t> positions(size);
  for (std::size_t at = 0; at < places.size(); ++at) positions[places[at]] = static_cast<int>(at + 1);
  put(map, name, positions);
  encoded(blocks.flags(name, {positions.begin(), positions.end()}, {size}), "array");
}

Places run_from(std::int64_t first, std::size_t count) {
  Places places(count);
  std::iota(places.begin(), places.end(), first);
  return places;
}

}  // namespace

Notes write_h5ad(const std::filesystem::path& path, const Exported& exported) {
  const std::vector<Margin> margins = gather_margins(exported);
  const bool has_one_view = margins.size() == 2;
  Margin features = has_one_view ? margins[1] : stack_features(exported, margins, false);
  Notes notes;
  if (!has_one_view)
    notes.emplace_back("with several views the file has no X; --format h5mu keeps the data too");
  if (!has_one_view && has_repeats(features.labels)) {
    features = stack_features(exported, margins, true);
    notes.emplace_back("features repeat, so each is named VIEW:FEATURE");
  }
  Hdf5Output::create(path, [&](const Hdf5Output& root) {
    encoded(root, "anndata", "0.1.0");
    put_margin(root, "obs", margins[0]);
    put_margin(root, "var", features);
    if (has_one_view)
      put_data(root, exported.factors.views[0].observed, run_from(0, margins[0].labels.size()));
    put_settings(root, exported);
  });
  return notes;
}

Notes write_h5mu(const std::filesystem::path& path, const Exported& exported) {
  std::vector<Margin> margins = gather_margins(exported);
  // mudata joins its tables by name, so it would multiply the rows of a name that repeats.
  bool renamed = false;
  for (Margin& margin : margins) renamed = make_unique(margin.labels) || renamed;
  const Margin& samples = margins[0];
  const Margin features = stack_features(exported, margins, false);
  const auto write = [&](const Hdf5Output& root) {
    encoded(root, "MuData", "0.1.0").set("axis", std::int64_t{0});
    root.set("encoder", std::string("famc")).set("encoder-version", std::string(version()));
    const Hdf5Output obsm = put_margin(root, "obs", samples);
    const Hdf5Output varm = put_margin(root, "var", features);
    const Hdf5Output obsmap = dict(root, "obsmap");
    const Hdf5Output varmap = dict(root, "varmap");
    const Hdf5Output modalities = root.group("mod").set("mod-order", features.columns[0].levels);
    std::int64_t first_feature = 0;
    for (std::size_t index = 0; index < exported.factors.views.size(); ++index) {
      const ViewMatrices& view = exported.factors.views[index];
      Places rows = run_from(0, samples.labels.size());
      std::erase_if(rows, [&](std::int64_t row) { return !view.observed.is_present(0, row); });
      Margin present;
      for (const std::int64_t row : rows) present.labels.push_back(samples.labels[row]);
      const Hdf5Output object = encoded(modalities.group(view.name), "anndata", "0.1.0");
      put_margin(object, "obs", present);
      put_margin(object, "var", margins[index + 1]);
      put_data(object, view.observed, rows);
      put_membership(obsmap, obsm, view.name, rows, samples.labels.size());
      put_membership(varmap, varm, view.name, run_from(first_feature, view.observed.columns),
                     features.labels.size());
      first_feature += view.observed.columns;
    }
    put_settings(root, exported);
  };
  Hdf5Output::create(path, write,
                     fmt::format("MuData (format-version=0.1.0;creator=famc;creator-version={})", version()));
  return renamed ? Notes{"names that repeat got the endings -1, -2 and so on"} : Notes();
}

}  // namespace famc

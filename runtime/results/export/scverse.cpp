// h5ad and h5mu, in the on-disk encoding of anndata 0.8 and later.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "compiler/error.hpp"
#include "runtime/engine/summaries/summarise.hpp"
#include "runtime/infer/decompose/observed_runs.hpp"
#include "runtime/results/export/margins.hpp"
#include "runtime/results/store/frames.hpp"
#include "runtime/results/store/kept_summaries.hpp"
#include "runtime/system/context.hpp"
#include "runtime/system/version.hpp"

namespace famc {
namespace {

using Names = std::vector<std::string>;
using Places = std::vector<std::int64_t>;

Hdf5Output dict(const Hdf5Output& parent, const std::string& name) {
  return encoded(parent.group(name), "dict", "0.1.0");
}

template <class Value>
void put_scalar(const Hdf5Output& parent, const std::string& name, const Value& value) {
  put_encoded(parent, name, std::vector{value}, {});
}

Hdf5Output open_frame(const Hdf5Output& parent, const std::string& name, const Names& labels) {
  const Hdf5Output frame = encoded(parent.group(name), "dataframe").set("_index", std::string("_index"));
  put_encoded(frame, "_index", labels);
  return frame;
}

void put_frame(const Hdf5Output& parent, const std::string& name, const Names& labels,
               const std::vector<Column>& columns) {
  const Hdf5Output frame = open_frame(parent, name, labels);
  Names order;
  for (const Column& column : columns) put_column(frame, order, column);
  frame.set("column-order", order);
}

/// Takes whole rows of a block, from the row `first` on.
using BlockWriter = std::function<void(std::size_t first, const std::vector<float>& values)>;

BlockWriter open_block(const Hdf5Output& group, const MarginArray& block, const Names& labels) {
  const std::size_t width = block.width;
  if (block.columns.empty()) {
    const Hdf5Output matrix = encoded(group.blank<float>(block.name, {labels.size(), width}), "array");
    return [=, scales = block.scales](std::size_t first, std::vector<float> values) {
      for (std::size_t at = 0; !scales.empty() && at < values.size(); ++at) values[at] *= scales[at % width];
      matrix.write({first, 0}, {values.size() / width, width}, values);
    };
  }
  const Hdf5Output frame = open_frame(group, block.name, labels);
  Names order;
  std::vector<Hdf5Output> columns;
  columns.reserve(width);
  for (const std::string& name : block.columns)
    columns.push_back(encoded(frame.blank<float>(add_key(order, name), {labels.size()}), "array"));
  frame.set("column-order", order);
  return [=](std::size_t first, const std::vector<float>& values) {
    std::vector<float> own(values.size() / width);
    for (std::size_t column = 0; column < width; ++column) {
      for (std::size_t row = 0; row < own.size(); ++row) own[row] = values[(row * width) + column];
      columns[column].write({first}, {own.size()}, own);
    }
  };
}

/// Returns the group of the blocks.
Hdf5Output put_margin(const Hdf5Output& object, const std::string& name, const Margin& margin, Query& saved) {
  put_frame(object, name, margin.labels, margin.columns);
  const Hdf5Output group = dict(object, name + "m");
  std::vector<Request> requests;
  std::vector<BlockWriter> writers;
  for (const MarginArray& block : margin.blocks) {
    const BlockWriter writer = open_block(group, block, margin.labels);
    if (!block.values.empty()) {
      writer(0, block.values);
      continue;
    }
    if (const auto kept = find_kept(saved, block.request)) {
      writer(0, *kept);
      continue;
    }
    requests.push_back(block.request);
    writers.push_back(writer);
  }
  if (requests.empty()) return group;
  summarise_and_keep(saved, requests, [&](std::int64_t first, const auto& summaries) {
    for (std::size_t i = 0; i < writers.size(); ++i) writers[i](first, summaries[i]);
  });
  return group;
}

Places run_from(std::int64_t first, std::size_t count) {
  Places places(count);
  std::iota(places.begin(), places.end(), first);
  return places;
}

/// The stored entries of the given rows, with NaN stored for what is missing.
SparseRows compressed_rows(const Observed& observed, const Places& rows) {
  const SparseRows& all = *observed.array.sparse;
  bool has_all_columns = true;
  for (std::int64_t column = 0; column < observed.columns; ++column)
    has_all_columns = has_all_columns && observed.is_present(1, column);
  SparseRows kept{.offsets = {0}};
  std::vector<float> values(observed.columns);
  for (const std::int64_t row : rows) {
    if (has_all_columns && observed.is_present(0, row) && observed.holes(row).empty()) {
      const std::int64_t begin = all.offsets[row];
      const std::int64_t end = all.offsets[row + 1];
      kept.columns.own().insert(kept.columns.own().end(), all.columns.begin() + begin,
                                all.columns.begin() + end);
      kept.values.own().insert(kept.values.own().end(), all.values.begin() + begin, all.values.begin() + end);
    } else {
      read_row(observed, row, values);
      for (std::int32_t column = 0; column < observed.columns; ++column) {
        if (values[column] == 0) continue;
        kept.columns.own().push_back(column);
        kept.values.own().push_back(values[column]);
      }
    }
    kept.offsets.push_back(std::ssize(kept.values));
  }
  return kept;
}

/// Returns the samples that `X` has: all of them, or those that the view has.
ObservedRuns runs_of(const Exported& exported, std::size_t view) {
  const FactorSet& set = exported.factors.set;
  return {exported.saved.model, exported.saved.data, set.views[view], set.scores.axis};
}

Places put_data(const Hdf5Output& object, const ObservedRuns& runs, bool keeps_absent) {
  const auto rows_of = [&](const Observed& run) {
    Places rows = run_from(0, run.rows);
    std::erase_if(rows, [&](std::int64_t row) { return !keeps_absent && !run.is_present(0, row); });
    return rows;
  };
  report_progress({"writing the data"});
  // An array's size is settled when it is made, so one pass only counts.
  Places kept;
  Places offsets{0};
  std::size_t width = 0;
  bool is_sparse = false;
  runs.for_each([&](std::int64_t first, const Observed& run) {
    const Places rows = rows_of(run);
    for (const std::int64_t row : rows) kept.push_back(first + row);
    width = run.columns;
    is_sparse = run.array.sparse.has_value();
    if (!is_sparse) return;
    const Places own = compressed_rows(run, rows).offsets;
    for (std::size_t row = 0; row < rows.size(); ++row)
      offsets.push_back(offsets.back() + own[row + 1] - own[row]);
  });

  std::size_t written = 0;
  if (!is_sparse) {
    const Hdf5Output matrix = encoded(object.blank<float>("X", {kept.size(), width}), "array");
    runs.for_each([&](std::int64_t, const Observed& run) {
      const Places rows = rows_of(run);
      matrix.write_rows(written, rows.size(),
                        [&](std::size_t row, std::span<float> values) { read_row(run, rows[row], values); });
      written += rows.size();
    });
    return kept;
  }
  const Hdf5Output group = encoded(object.group("X"), "csr_matrix", "0.1.0");
  group.set("shape", Places{std::ssize(kept), static_cast<std::int64_t>(width)});
  group.list("indptr", offsets);
  const Shape stored{static_cast<std::size_t>(offsets.back())};
  const Hdf5Output indices = group.blank<std::int32_t>("indices", stored);
  const Hdf5Output data = group.blank<float>("data", stored);
  runs.for_each([&](std::int64_t, const Observed& run) {
    const SparseRows part = compressed_rows(run, rows_of(run));
    indices.write({written}, {part.columns.size()}, part.columns);
    data.write({written}, {part.values.size()}, part.values);
    written += part.values.size();
  });
  return kept;
}

void put_settings(const Hdf5Output& object, const Exported& exported) {
  const Fit& fit = exported.saved.result.fit;
  const FactorTable& table = exported.factors.table;
  const Hdf5Output own = dict(dict(object, "uns"), "famc");
  put_scalar(own, "version", std::string(version()));
  put_scalar(own, "model", exported.saved.result.problem.sources.main);
  put_scalar(own, "source",
             exported.saved.result.problem.sources.files.at(exported.saved.result.problem.sources.main));
  put_scalar(own, "status", std::string(status_name(fit.status)));
  put_scalar(own, "steps", fit.steps);
  put_scalar(own, "elbo", fit.elbo);
  put_scalar(own, "seed", static_cast<std::int64_t>(exported.saved.result.options.seed));
  const Hdf5Output options = dict(own, "options");
  for (const auto& [name, value] : exported.saved.result.option_values) put_scalar(options, name, value);
  put_encoded(own, "factors", table.factors);
  encoded(own.flags("active", table.active, {table.active.size()}), "array");
  const Hdf5Output shares = dict(own, "variance_explained");
  const Hdf5Output totals = dict(own, "total_variance_explained");
  for (std::size_t view = 0; view < table.views.size(); ++view) {
    put_encoded(shares, exported.factors.views[view].name, table.views[view].overall.per_factor);
    put_scalar(totals, exported.factors.views[view].name, table.views[view].overall.total);
  }
}

/// All views' features, one after another, with their loadings. Names that repeat get their view's before
/// them.
Margin stack_features(const Exported& exported, const std::vector<Margin>& margins, bool qualify) {
  Margin all{.columns = {{"view", Column::Kind::Category}},
             .blocks = {margins[1].blocks[0], margins[1].blocks[1]}};
  for (MarginArray& block : all.blocks) block.values.clear();
  for (std::size_t view = 0; view + 1 < margins.size(); ++view) {
    const Margin& own = margins[view + 1];
    const std::string& name = exported.factors.views[view].name;
    all.columns[0].levels.push_back(name);
    for (const std::string& label : own.labels) {
      all.labels.push_back(qualify ? name + ":" + label : label);
      all.columns[0].values.push_back(static_cast<double>(view));
    }
    for (std::size_t block = 0; block < all.blocks.size(); ++block)
      std::ranges::copy(own.blocks[block].values, std::back_inserter(all.blocks[block].values));
  }
  for (std::size_t view = 0, first = 0; view + 1 < margins.size(); first += margins[++view].labels.size()) {
    std::vector<std::int32_t> rows(all.labels.size(), -1);
    const std::span own = std::span(rows).subspan(first, margins[view + 1].labels.size());
    std::iota(own.begin(), own.end(), 0);
    // The first column is full, so one of the input's that is also called `view` gets another name.
    for (const Column& column : margins[view + 1].carried)
      merge_column(all.columns, select_rows(column, rows), exported.factors.views[view].name);
  }
  return all;
}

/// For each of `size` labels, its place from 1 among `places`, or 0; and whether it has one.
void put_membership(const Hdf5Output& map, const Hdf5Output& blocks, const std::string& name,
                    const Places& places, std::size_t size) {
  std::vector<std::int32_t> positions(size);
  for (std::size_t at = 0; at < places.size(); ++at) positions[places[at]] = static_cast<int>(at + 1);
  put_encoded(map, name, positions);
  encoded(blocks.flags(name, {positions.begin(), positions.end()}, {size}), "array");
}

}  // namespace

Notes write_h5ad(const std::filesystem::path& path, const Exported& exported) {
  Query& saved = exported.saved;
  const std::vector<Margin> margins = gather_margins(exported);
  const bool has_one_view = margins.size() == 2;
  Margin features = has_one_view ? margins[1] : stack_features(exported, margins, false);
  Notes notes;
  if (!has_one_view)
    notes.emplace_back("with several views the file has no X; " + option("format", "h5mu") +
                       " keeps the data too");
  if (!has_one_view && has_repeats(features.labels)) {
    features = stack_features(exported, margins, true);
    notes.emplace_back("features repeat, so each is named VIEW:FEATURE");
  }
  Hdf5Output::create(path, [&](const Hdf5Output& root) {
    encoded(root, "anndata", "0.1.0");
    put_margin(root, "obs", margins[0], saved);
    put_margin(root, "var", features, saved);
    if (has_one_view) put_data(root, runs_of(exported, 0), true);
    put_settings(root, exported);
  });
  return notes;
}

Notes write_h5mu(const std::filesystem::path& path, const Exported& exported) {
  Query& saved = exported.saved;
  std::vector<Margin> margins = gather_margins(exported);
  // mudata joins its tables by name, so it would multiply the rows of a name that repeats.
  bool renamed = false;
  for (Margin& margin : margins) renamed = make_unique(margin.labels).has_value() || renamed;
  const Margin& samples = margins[0];
  const Margin features = stack_features(exported, margins, false);
  const auto write = [&](const Hdf5Output& root) {
    encoded(root, "MuData", "0.1.0").set("axis", std::int64_t{0});
    root.set("encoder", std::string("famc")).set("encoder-version", std::string(version()));
    const Hdf5Output obsm = put_margin(root, "obs", samples, saved);
    const Hdf5Output varm = put_margin(root, "var", features, saved);
    const Hdf5Output obsmap = dict(root, "obsmap");
    const Hdf5Output varmap = dict(root, "varmap");
    const Hdf5Output modalities = root.group("mod").set("mod-order", features.columns[0].levels);
    std::int64_t first_feature = 0;
    for (std::size_t index = 0; index < exported.factors.views.size(); ++index) {
      const ViewMatrices& view = exported.factors.views[index];
      const Hdf5Output object = encoded(modalities.group(view.name), "anndata", "0.1.0");
      const Places rows = put_data(object, runs_of(exported, index), false);
      Margin present;
      present.labels.reserve(rows.size());
      for (const std::int64_t row : rows) present.labels.push_back(samples.labels[row]);
      for (const Frame& frame : exported.frames) {
        const bool is_own = frame.input == view.name || frame.input.starts_with(view.name + ".");
        if (!is_own || frame.axis != saved.model.graph->original(exported.factors.scores.axis)) continue;
        const std::vector<std::int32_t> kept(rows.begin(), rows.end());
        for_each_column(saved.result, frame, [&](Column column) {
          present.columns.push_back(select_rows(std::move(column), kept));
        });
      }
      put_margin(object, "obs", present, saved);
      put_margin(object, "var", margins[index + 1], saved);
      put_membership(obsmap, obsm, view.name, rows, samples.labels.size());
      put_membership(varmap, varm, view.name, run_from(first_feature, view.loadings.labels.size()),
                     features.labels.size());
      first_feature += std::ssize(view.loadings.labels);
    }
    put_settings(root, exported);
  };
  Hdf5Output::create(path, write,
                     fmt::format("MuData (format-version=0.1.0;creator=famc;creator-version={})", version()));
  return renamed ? Notes{"names that repeat got the endings -1, -2 and so on"} : Notes();
}

}  // namespace famc

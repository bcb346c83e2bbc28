#include "runtime/results/store/frames.hpp"

#include <fmt/format.h>

#include <numeric>

#include "runtime/data/formats/hdf5.hpp"
#include "runtime/data/read.hpp"
#include "runtime/system/keys.hpp"

namespace famc {
namespace {

using Names = std::vector<std::string>;
using Kind = Column::Kind;

constexpr const char* frames_group = "frames";

Axis axis_called(const Model& model, const std::string& name) {
  const auto& axes = model.graph->axes;
  const auto found = std::ranges::find(axes, name, &AxisInfo::name);
  return found == axes.end() ? no_axis : model.graph->original(static_cast<Axis>(found - axes.begin()));
}

/// A saved frame has no index. This shows that its file is still that of the fit which was loaded.
std::string key_of_rows(const Problem& problem, Axis axis) {
  std::uint64_t key = 0;
  for (const std::string& label : problem.data.labels[axis]) key = mix_keys(key, hash_of(label));
  return fmt::format("{:016x}", key);
}

std::vector<Frame> frames_of_inputs(const Problem& problem) {
  std::vector<Frame> frames;
  for (const InputReport& report : problem.inputs) {
    const auto input = std::ranges::find(problem.model.inputs, report.name, &Input::name);
    if (!report.format.starts_with("h5") || input == problem.model.inputs.end() || !input->seen) continue;
    const std::string file = parse_source(report.source).path;
    for (const AxisReport& side : report.axes) {
      // As in "mod/rna/obs names".
      const std::string group = side.origin.substr(0, side.origin.rfind(' '));
      if (!side.origin.ends_with(" names")) continue;
      const Axis axis = axis_called(problem.model, side.name);
      const auto is_shared = [&](const Frame& frame) { return frame.input.empty() && frame.file == file; };
      if (group.starts_with("mod/") && group.ends_with("/obs") && std::ranges::none_of(frames, is_shared))
        frames.push_back({"", axis, file, "obs"});
      frames.push_back({report.name, axis, file, group});
    }
  }
  return frames;
}

std::vector<Frame> saved_frames(const Result& result) {
  std::vector<Frame> frames;
  const Hdf5Node root = Hdf5Node::open(result.file);
  while (root.has(frames_group) && root[frames_group].has(std::to_string(frames.size()))) {
    const Hdf5Node node = root[frames_group][std::to_string(frames.size())];
    const Axis axis = axis_called(result.problem.model, node.text_attribute("axis"));
    if (axis == no_axis || node.text_attribute("rows") != key_of_rows(result.problem, axis))
      node.fail("the file no longer holds this fit");
    frames.push_back({node.text_attribute("input"), axis, result.file, node.name()});
  }
  return frames;
}

Kind kind_of(const HighFive::DataType& type) {
  if (type.getClass() == HighFive::DataTypeClass::Enum) return Kind::Flag;
  if (type.getClass() == HighFive::DataTypeClass::Integer) return Kind::Whole;
  return type.getSize() <= sizeof(float) ? Kind::Single : Kind::Double;
}

/// Of each column of numbers, which the readers of data give without their type.
std::map<std::string, Kind> kinds_in(const Frame& frame) {
  const HighFive::SilenceHDF5 silence;
  const HighFive::File file = open_without_lock(frame.file);
  std::map<std::string, Kind> kinds;
  if (file.getObjectType(frame.group) == HighFive::ObjectType::Dataset) {
    const HighFive::CompoundType record(file.getDataSet(frame.group).getDataType());
    for (const auto& field : record.getMembers()) kinds[field.name] = kind_of(field.base_type);
    return kinds;
  }
  const HighFive::Group group = file.getGroup(frame.group);
  for (const std::string& name : group.listObjectNames()) {
    const bool is_plain = group.getObjectType(name) == HighFive::ObjectType::Dataset;
    if (is_plain || group.exist(name + "/values"))
      kinds[name] = kind_of(group.getDataSet(is_plain ? name : name + "/values").getDataType());
  }
  return kinds;
}

Hdf5Node values_of(const Hdf5Node& array) { return array.is_group() ? array["values"] : array; }

/// Repeats are paired in their order, and have no row if the fit kept only some of them.
std::vector<std::int32_t> find_rows(const Names& labels, const Names& index) {
  Names ours = labels;
  Names theirs = index;
  if (!make_unique(theirs)) return match_labels(labels, index).places;
  make_unique(ours);
  std::vector<std::int32_t> rows = match_labels(ours, theirs).places;
  std::map<std::string_view, int> surplus;
  for (const std::string& label : index) ++surplus[label];
  for (const std::string& label : labels) --surplus[label];
  for (std::size_t at = 0; at < rows.size(); ++at) {
    if (surplus[labels[at]] > 0) rows[at] = -1;
  }
  return rows;
}

/// A frame, open for reading.
class FrameReader {
 public:
  FrameReader(const Frame& frame, const Names& labels)
      : kinds_(kinds_in(frame)),
        root_(Hdf5Node::open(frame.file)),
        frame_(root_[frame.group]),
        rows_(labels.size()) {
    std::string index = frame_.text_attribute("_index");
    if (!frame_.is_group()) {
      names = frame_.children();
      index = names.at(0);
      names.erase(names.begin());
    } else if (const auto order = frame_.attribute("column-order"); order && order->entry_count() > 0) {
      names = order->strings();
    }
    std::iota(rows_.begin(), rows_.end(), 0);
    if (names.empty() || index.empty()) return;
    const Names own = labels_in(index);
    height_ = own.size();
    if (own != labels) rows_ = find_rows(labels, own);
  }

  Column read(const std::string& name) const {
    Column column = read_whole(name);
    if (column.values.size() != height_) frame_[name].fail("it has not one entry for each row");
    return select_rows(std::move(column), rows_);
  }

  Names names;

 private:
  /// They are beside their codes since anndata 0.8, in `__categories` in 0.7, and in `uns` before that.
  std::optional<Hdf5Node> categories_of(const std::string& name) const {
    if (frame_[name].has("codes")) return frame_[name]["categories"];
    if (frame_.has("__categories") && frame_["__categories"].has(name)) return frame_["__categories"][name];
    if (!frame_.is_group() && !frame_[name].is_text() && root_.has("uns") &&
        root_["uns"].has(name + "_categories"))
      return root_["uns"][name + "_categories"];
    return std::nullopt;
  }

  Column read_whole(const std::string& name) const {
    const Hdf5Node node = frame_[name];
    if (const auto categories = categories_of(name)) {
      const bool is_ordered = (node.is_group() ? node : *categories).text_attribute("ordered") == "True";
      Column column{name,
                    is_ordered                    ? Kind::Ordered
                    : node.attribute("famc-text") ? Kind::Text
                                                  : Kind::Category,
                    (node.is_group() ? node["codes"] : node).numbers<double>(),
                    values_of(*categories).strings()};
      for (double& code : column.values) code = code >= 0 && code < std::ssize(column.levels) ? code : NAN;
      return column;
    }
    Column column{name, Kind::Double};
    if (values_of(node).is_text()) {
      TextColumn texts;
      for (const std::string& text : values_of(node).strings()) texts.add(text);
      column = {name, Kind::Text, {texts.codes.begin(), texts.codes.end()}, std::move(texts.names)};
    } else {
      column.values = values_of(node).numbers<double>();
      if (kinds_.contains(name)) column.kind = kinds_.at(name);
    }
    const auto mask = node.is_group() ? node["mask"].numbers<std::int32_t>() : std::vector<std::int32_t>();
    for (std::size_t row = 0; row < std::min(mask.size(), column.values.size()); ++row) {
      if (mask[row] != 0) column.values[row] = NAN;
    }
    return column;
  }

  Names labels_in(const std::string& name) const {
    if (!categories_of(name)) return values_of(frame_[name]).strings();
    const Column column = read_whole(name);
    Names labels;
    for (const double code : column.values)
      labels.push_back(std::isnan(code) ? "" : column.levels[static_cast<std::size_t>(code)]);
    return labels;
  }

  std::map<std::string, Kind> kinds_;
  Hdf5Node root_;
  Hdf5Node frame_;
  std::vector<std::int32_t> rows_;  ///< of each label of the axis, or -1
  std::size_t height_ = rows_.size();
};

/// The fit matters more than what is carried with it.
template <class Read>
bool attempt(Read read) {
  std::string fault;
  try {
    read();
    return true;
  } catch (const UserError& error) {
    fault = error.cause.marked();
  } catch (const HighFive::Exception& error) {
    fault = error.what();
  }
  notify("warning: exports will lack some of the input's obs and var: " + fault);
  return false;
}

}  // namespace

std::vector<Frame> frames_of(const Result& result) {
  std::vector<Frame> frames;
  const bool is_loaded = result.problem.inputs.empty() && !result.file.empty();
  attempt([&] { frames = is_loaded ? saved_frames(result) : frames_of_inputs(result.problem); });
  return frames;
}

void for_each_column(const Result& result, const Frame& frame, const std::function<void(Column)>& visit) {
  const Problem& problem = result.problem;
  const auto former = problem.former_labels.find(problem.model.graph->axes[frame.axis].name);
  const Names& labels =
      former != problem.former_labels.end() ? former->second : problem.data.labels[frame.axis];
  std::optional<FrameReader> reader;
  if (!attempt([&] { reader.emplace(frame, labels); })) return;
  for (const std::string& name : reader->names) {
    Column column;
    if (attempt([&] { column = reader->read(name); })) visit(std::move(column));
  }
}

void write_frames(const Hdf5Output& root, const Result& result) {
  for (std::size_t count = 0; const Frame& frame : frames_of(result)) {
    const Hdf5Output group = root.group(frames_group).group(std::to_string(count++));
    group.set("input", frame.input).set("axis", result.problem.model.graph->axes[frame.axis].name);
    group.set("rows", key_of_rows(result.problem, frame.axis));
    Names order;
    for_each_column(result, frame, [&](const Column& column) { put_column(group, order, column); });
    group.set("column-order", order);
  }
}

}  // namespace famc

#include "runtime/export/hdf5_output.hpp"

#include <highfive/highfive.hpp>

#include <algorithm>
#include <variant>

#include "compiler/error.hpp"
#include "runtime/store/hdf5_file.hpp"
#include "runtime/store/layout.hpp"

namespace famc {

struct Hdf5Output::Object {
  std::variant<HighFive::Group, HighFive::DataSet> handle;

  HighFive::Group& group() { return std::get<HighFive::Group>(handle); }
  HighFive::DataSet& dataset() { return std::get<HighFive::DataSet>(handle); }
};

namespace {

HighFive::DataSpace space_of(const Shape& shape, std::size_t entries) {
  HighFive::DataSpace space = shape.empty() ? HighFive::DataSpace::Scalar() : HighFive::DataSpace(shape);
  require(space.getElementCount() == entries, "an exported array fills its shape");
  return space;
}

/// Only a name that HDF5 would take for a path is changed.
std::string link(const std::string& name) {
  return name == "." ? "%2E" : name.find('/') == std::string::npos ? name : link_name(name);
}

}  // namespace

Hdf5Output::Hdf5Output(Object object) : object_(std::make_shared<Object>(std::move(object))) {}

void Hdf5Output::create(const std::filesystem::path& path,
                        const std::function<void(const Hdf5Output&)>& write, const std::string& header) {
  create_hdf5(path, [&](const HighFive::Group& root) { write(Hdf5Output({root})); }, header);
}

Hdf5Output Hdf5Output::group(const std::string& name) const {
  HighFive::Group& parent = object_->group();
  return Hdf5Output(
      {parent.exist(link(name)) ? parent.getGroup(link(name)) : parent.createGroup(link(name))});
}

template <class Value>
Hdf5Output Hdf5Output::array(const std::string& name, const std::vector<Value>& values,
                             const Shape& shape) const {
  auto dataset = object_->group().createDataSet<Value>(link(name), space_of(shape, values.size()));
  if constexpr (std::is_same_v<Value, std::string>) {
    write_texts(dataset, values);
  } else if (!values.empty()) {
    dataset.write_raw(values.data());
  }
  return Hdf5Output({dataset});
}

Hdf5Output Hdf5Output::flags(const std::string& name, const std::vector<bool>& values,
                             const Shape& shape) const {
  const HighFive::DataType type = HighFive::create_datatype<bool>();
  auto dataset = object_->group().createDataSet(link(name), space_of(shape, values.size()), type);
  const std::vector<std::int8_t> bytes(values.begin(), values.end());
  dataset.write_raw(bytes.data(), type);
  return Hdf5Output({dataset});
}

template <class Value>
Hdf5Output Hdf5Output::blank(const std::string& name, const Shape& shape) const {
  return Hdf5Output({object_->group().createDataSet<Value>(link(name), HighFive::DataSpace(shape))});
}

template <class Value>
void Hdf5Output::write(const Shape& corner, const Shape& shape, const std::vector<Value>& values) const {
  if (space_of(shape, values.size()).getElementCount() > 0)
    object_->dataset().select(corner, shape).write_raw(values.data());
}

void Hdf5Output::write_rows(std::size_t first, std::size_t count,
                            const std::function<void(std::size_t, std::span<float>)>& fill) const {
  const std::size_t width = object_->dataset().getDimensions().at(1);
  const std::size_t at_once = 1 + ((std::size_t{1} << 18U) / width);
  std::vector<float> block;
  for (std::size_t done = 0; done < count; done += at_once) {
    const std::size_t height = std::min(at_once, count - done);
    block.resize(height * width);
    for (std::size_t row = 0; row < height; ++row) fill(done + row, {block.data() + (row * width), width});
    write({first + done, 0}, {height, width}, block);
  }
}

template <class Value>
const Hdf5Output& Hdf5Output::set(const std::string& name, const Value& value) const {
  std::visit([&](auto& handle) { handle.createAttribute(name, value); }, object_->handle);
  return *this;
}

template Hdf5Output Hdf5Output::array(const std::string&, const std::vector<float>&, const Shape&) const;
template Hdf5Output Hdf5Output::array(const std::string&, const std::vector<double>&, const Shape&) const;
template Hdf5Output Hdf5Output::array(const std::string&, const std::vector<std::int32_t>&,
                                      const Shape&) const;
template Hdf5Output Hdf5Output::array(const std::string&, const std::vector<std::int64_t>&,
                                      const Shape&) const;
template Hdf5Output Hdf5Output::array(const std::string&, const std::vector<std::string>&,
                                      const Shape&) const;
template Hdf5Output Hdf5Output::blank<float>(const std::string&, const Shape&) const;
template Hdf5Output Hdf5Output::blank<std::int32_t>(const std::string&, const Shape&) const;
template void Hdf5Output::write(const Shape&, const Shape&, const std::vector<float>&) const;
template void Hdf5Output::write(const Shape&, const Shape&, const std::vector<std::int32_t>&) const;
template const Hdf5Output& Hdf5Output::set(const std::string&, const bool&) const;
template const Hdf5Output& Hdf5Output::set(const std::string&, const std::int64_t&) const;
template const Hdf5Output& Hdf5Output::set(const std::string&, const std::string&) const;
template const Hdf5Output& Hdf5Output::set(const std::string&, const std::vector<std::string>&) const;
template const Hdf5Output& Hdf5Output::set(const std::string&, const std::vector<std::int64_t>&) const;

}  // namespace famc

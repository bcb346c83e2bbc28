#include "runtime/export/hdf5_output.hpp"

#include <highfive/highfive.hpp>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <system_error>
#include <variant>

#include "compiler/error.hpp"
#include "runtime/store/layout.hpp"
#include "runtime/system/atomic_file.hpp"

namespace famc {

struct Hdf5Output::Object {
  std::variant<HighFive::Group, HighFive::DataSet> handle;

  HighFive::Group& group() { return std::get<HighFive::Group>(handle); }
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
  const HighFive::SilenceHDF5 silence;
  HighFive::register_logging_callback([](auto&&...) {});
  replace_file(path, [&](const std::filesystem::path& partial) {
    try {
      errno = 0;
      auto access = HighFive::FileAccessProps::Empty();
      // Small arrays are then written at once, and not on closing, where a failure could not be thrown.
      H5Pset_sieve_buf_size(access.getId(), 0);
      // Format 1.8 has no limit on an attribute's size, and R's rhdf5 reads it.
      H5Pset_libver_bounds(access.getId(), H5F_LIBVER_V18, H5F_LIBVER_V18);
      auto creation = HighFive::FileCreateProps::Empty();
      if (!header.empty()) H5Pset_userblock(creation.getId(), 512);
      HighFive::File file(partial.string(), HighFive::File::Truncate, creation, access);
      write(Hdf5Output({file.getGroup("/")}));
      file.flush();
    } catch (const HighFive::Exception& error) {
      const std::string reason = errno != 0 ? std::generic_category().message(errno) : error.what();
      throw std::runtime_error("cannot write " + path.string() + ": " + reason);
    }
    std::fstream start(partial, std::ios::in | std::ios::out | std::ios::binary);
    if (!(start << header << std::flush)) throw std::runtime_error("cannot write " + path.string());
  });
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
    std::vector<const char*> texts(values.size());
    std::ranges::transform(values, texts.begin(), [](const std::string& text) { return text.c_str(); });
    if (!values.empty()) dataset.write_raw(texts.data(), dataset.getDataType());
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

Hdf5Output Hdf5Output::rows(const std::string& name, std::size_t count, std::size_t width,
                            const std::function<void(std::size_t, std::span<float>)>& fill) const {
  auto dataset = object_->group().createDataSet<float>(link(name), HighFive::DataSpace(Shape{count, width}));
  const std::size_t at_once = 1 + ((std::size_t{1} << 20U) / width);
  std::vector<float> block(at_once * width);
  for (std::size_t first = 0; first < count; first += at_once) {
    const std::size_t height = std::min(at_once, count - first);
    for (std::size_t row = 0; row < height; ++row) fill(first + row, {block.data() + (row * width), width});
    dataset.select(Shape{first, 0}, Shape{height, width}).write_raw(block.data());
  }
  return Hdf5Output({dataset});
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
template const Hdf5Output& Hdf5Output::set(const std::string&, const bool&) const;
template const Hdf5Output& Hdf5Output::set(const std::string&, const std::int64_t&) const;
template const Hdf5Output& Hdf5Output::set(const std::string&, const std::string&) const;
template const Hdf5Output& Hdf5Output::set(const std::string&, const std::vector<std::string>&) const;
template const Hdf5Output& Hdf5Output::set(const std::string&, const std::vector<std::int64_t>&) const;

}  // namespace famc

#include "runtime/results/store/hdf5_output.hpp"

#include <fstream>

#include "compiler/error.hpp"
#include "runtime/data/formats/hdf5.hpp"
#include "runtime/results/store/layout.hpp"
#include "runtime/system/atomic_file.hpp"

namespace famc {

namespace {

/// HDF5's exit handler can crash on a file that a full disk kept it from closing, and has nothing else to do.
[[maybe_unused]] const herr_t without_exit_handler = H5dont_atexit();

/// Only a name that HDF5 would take for a path is changed.
std::string link(const std::string& name) {
  return name == "." ? "%2E" : name.find('/') == std::string::npos ? name : link_name(name);
}

}  // namespace

HighFive::File open_without_lock(const std::filesystem::path& path) {
  auto access = HighFive::FileAccessProps::Empty();
  avoid_file_locks(access.getId());
  try {
    return HighFive::File(path.string(), HighFive::File::ReadOnly, access);
  } catch (const HighFive::FileException&) {
    return HighFive::File(path.string(), HighFive::File::ReadOnly);  // as in `Hdf5Node::open`
  }
}

void Hdf5Output::create(const std::filesystem::path& path,
                        const std::function<void(const Hdf5Output&)>& write, const std::string& header) {
  const HighFive::SilenceHDF5 silence;
  // A failed write is thrown once, and need not be logged again by each object that then fails to close.
  HighFive::register_logging_callback([](auto&&...) {});
  replace_file(path, [&](const std::filesystem::path& partial) {
    try {
      errno = 0;
      auto access = HighFive::FileAccessProps::Empty();
      avoid_file_locks(access.getId());
      // Small arrays are then written at once, and not on closing, where a failure could not be thrown.
      H5Pset_sieve_buf_size(access.getId(), 0);
      // Format 1.8 has no limit on an attribute's size, and R's rhdf5 reads it.
      H5Pset_libver_bounds(access.getId(), H5F_LIBVER_V18, H5F_LIBVER_V18);
      auto creation = HighFive::FileCreateProps::Empty();
      if (!header.empty()) H5Pset_userblock(creation.getId(), 512);
      HighFive::File file(partial.string(), HighFive::File::Truncate, creation, access);
      write(Hdf5Output(file.getGroup("/")));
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
  auto& parent = std::get<HighFive::Group>(handle_);
  return Hdf5Output(parent.exist(link(name)) ? parent.getGroup(link(name)) : parent.createGroup(link(name)));
}

Hdf5Output Hdf5Output::blank(const std::string& name, const Shape& shape,
                             const HighFive::DataType& type) const {
  const HighFive::DataSpace space =
      shape.empty() ? HighFive::DataSpace::Scalar() : HighFive::DataSpace(shape);
  return Hdf5Output(std::get<HighFive::Group>(handle_).createDataSet(link(name), space, type));
}

Hdf5Output Hdf5Output::flags(const std::string& name, const std::vector<bool>& values,
                             const Shape& shape) const {
  const HighFive::DataType type = HighFive::create_datatype<bool>();
  const std::vector<std::int8_t> bytes(values.begin(), values.end());
  return blank(name, shape, type).write(Shape(shape.size()), shape, bytes.data(), bytes.size(), type);
}

const Hdf5Output& Hdf5Output::write(const Shape& corner, const Shape& shape, const void* values,
                                    std::size_t count, const HighFive::DataType& type) const {
  require(HighFive::compute_total_size(shape) == count, "an array fills its shape");
  auto& dataset = std::get<HighFive::DataSet>(handle_);
  const auto* bytes = static_cast<const char*>(values);
  if (count > 0)
    shape.empty() ? dataset.write_raw(bytes, type) : dataset.select(corner, shape).write_raw(bytes, type);
  return *this;
}

const Hdf5Output& Hdf5Output::write(const Shape& corner, const Shape& shape,
                                    const std::vector<std::string>& texts) const {
  std::vector<const char*> pointers(texts.size());
  std::ranges::transform(texts, pointers.begin(), &std::string::c_str);
  return write(corner, shape, static_cast<const void*>(pointers.data()), texts.size(),
               HighFive::create_datatype<std::string>());
}

void Hdf5Output::write_rows(std::size_t first, std::size_t count,
                            const std::function<void(std::size_t, std::span<float>)>& fill) const {
  const std::size_t width = std::get<HighFive::DataSet>(handle_).getDimensions().at(1);
  const std::size_t at_once = 1 + ((std::size_t{1} << 18U) / width);
  std::vector<float> block;
  for (std::size_t done = 0; done < count; done += at_once) {
    const std::size_t height = std::min(at_once, count - done);
    block.resize(height * width);
    for (std::size_t row = 0; row < height; ++row) fill(done + row, {block.data() + (row * width), width});
    write({first + done, 0}, {height, width}, block);
  }
}

}  // namespace famc

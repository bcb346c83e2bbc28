#pragma once
// The few kinds of thing that saved fits and exports write to HDF5.

#include <filesystem>
#include <functional>
#include <highfive/highfive.hpp>
#include <span>
#include <variant>

namespace famc {

using Shape = std::vector<std::size_t>;

/// No lock is needed, since famc never changes a file in place.
HighFive::File open_without_lock(const std::filesystem::path& path);

/// A group or a dataset. The methods that make a child return it, and `set` returns this one.
class Hdf5Output {
 public:
  /// Has `write` fill the root of a new file, which takes the place of `path` once it is whole. The file
  /// starts with `header`, if there is one.
  static void create(const std::filesystem::path& path, const std::function<void(const Hdf5Output&)>& write,
                     const std::string& header = "");

  Hdf5Output group(const std::string& name) const;

  /// An array for `write` or `write_rows` to fill, which need not fit in memory. An empty shape makes a
  /// scalar.
  template <class Value>
  Hdf5Output blank(const std::string& name, const Shape& shape) const {
    return blank(name, shape, HighFive::create_datatype<Value>());
  }

  /// Row-major.
  template <class Values>
  Hdf5Output array(const std::string& name, const Values& values, const Shape& shape) const {
    return blank<std::ranges::range_value_t<Values>>(name, shape).write(Shape(shape.size()), shape, values);
  }

  template <class Values>
  Hdf5Output list(const std::string& name, const Values& values) const {
    return array(name, values, {values.size()});
  }

  /// As NumPy's booleans.
  Hdf5Output flags(const std::string& name, const std::vector<bool>& values, const Shape& shape) const;

  /// Fills the part of this array that has the given corner and shape.
  template <class Values>
  const Hdf5Output& write(const Shape& corner, const Shape& shape, const Values& values) const {
    return write(corner, shape, values.data(), values.size(),
                 HighFive::create_datatype<std::ranges::range_value_t<Values>>());
  }
  /// Without copying the strings, which counts where there are millions.
  const Hdf5Output& write(const Shape& corner, const Shape& shape,
                          const std::vector<std::string>& texts) const;

  /// Has `fill` make `count` rows of this matrix, which it numbers from 0, and puts them from `first` on.
  void write_rows(std::size_t first, std::size_t count,
                  const std::function<void(std::size_t, std::span<float>)>& fill) const;

  template <class Value>
  const Hdf5Output& set(const std::string& name, const Value& value) const {
    std::visit([&](auto& handle) { handle.createAttribute(name, value); }, handle_);
    return *this;
  }

 private:
  using Handle = std::variant<HighFive::Group, HighFive::DataSet>;
  explicit Hdf5Output(Handle handle) : handle_(std::move(handle)) {}
  Hdf5Output blank(const std::string& name, const Shape& shape, const HighFive::DataType& type) const;
  const Hdf5Output& write(const Shape& corner, const Shape& shape, const void* values, std::size_t count,
                          const HighFive::DataType& type) const;

  mutable Handle handle_;
};

}  // namespace famc

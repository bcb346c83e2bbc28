#pragma once

// The few kinds of thing that the exports write to HDF5.

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace famc {

using Shape = std::vector<std::size_t>;

/// A group or a dataset. The methods that make a child return it, and `set` returns this one.
class Hdf5Output {
 public:
  /// Has `write` fill the root of a new file, which takes the place of `path` once it is whole. The file
  /// starts with `header`, if there is one.
  static void create(const std::filesystem::path& path, const std::function<void(const Hdf5Output&)>& write,
                     const std::string& header = "");

  Hdf5Output group(const std::string& name) const;
  /// Row-major. An empty shape makes a scalar.
  template <class Value>
  Hdf5Output array(const std::string& name, const std::vector<Value>& values, const Shape& shape) const;
  template <class Value>
  Hdf5Output list(const std::string& name, const std::vector<Value>& values) const {
    return array(name, values, {values.size()});
  }
  /// As NumPy's booleans.
  Hdf5Output flags(const std::string& name, const std::vector<bool>& values, const Shape& shape) const;

  /// An array that need not fit in memory, for `write` or `write_rows` to fill.
  template <class Value>
  Hdf5Output blank(const std::string& name, const Shape& shape) const;
  /// Fills the part of this array that has the given corner and shape.
  template <class Value>
  void write(const Shape& corner, const Shape& shape, const std::vector<Value>& values) const;
  /// Has `fill` make `count` rows of this matrix, which it numbers from 0, and puts them from `first` on.
  void write_rows(std::size_t first, std::size_t count,
                  const std::function<void(std::size_t, std::span<float>)>& fill) const;

  template <class Value>
  const Hdf5Output& set(const std::string& name, const Value& value) const;

 private:
  struct Object;
  explicit Hdf5Output(Object object);
  std::shared_ptr<Object> object_;
};

}  // namespace famc

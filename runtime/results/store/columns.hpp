#pragma once
// The columns of a data frame with their types, and how anndata 0.8 and later lays them out in HDF5.

#include "runtime/data/annotations.hpp"
#include "runtime/results/store/hdf5_output.hpp"

namespace famc {

struct Column {
  enum class Kind : std::uint8_t { Single, Double, Whole, Flag, Text, Category, Ordered };

  std::string name;
  Kind kind = Kind::Single;
  std::vector<double> values;  ///< NaN where it is missing. From `Text` on, they are places among the levels
  std::vector<std::string> levels;

  bool has_levels() const { return kind >= Kind::Text; }
};

Column column_of(const Annotation& annotation);

/// A row for each of `rows`, which is missing where that is -1.
Column select_rows(Column column, std::span<const std::int32_t> rows);

/// Adds a column, or fills the gaps in one of that name if the two agree wherever both are known. If they do
/// not, its name gets `owner` and a colon before it.
void merge_column(std::vector<Column>& columns, Column column, const std::string& owner);

inline Hdf5Output encoded(const Hdf5Output& object, const std::string& type,
                          const std::string& version = "0.2.0") {
  return object.set("encoding-type", type).set("encoding-version", version);
}

/// An array or, with an empty shape, a scalar.
template <class Value>
void put_encoded(const Hdf5Output& parent, const std::string& name, const std::vector<Value>& values,
                 const Shape& shape) {
  constexpr bool is_text = std::is_same_v<Value, std::string>;
  const char* scalar = is_text ? "string" : "numeric-scalar";
  encoded(parent.array(name, values, shape), shape.empty() ? scalar : is_text ? "string-array" : "array");
}

template <class Value>
void put_encoded(const Hdf5Output& parent, const std::string& name, const std::vector<Value>& values) {
  put_encoded(parent, name, values, {values.size()});
}

/// Appends to a frame's `order` a name that a dataset can have, and returns it.
std::string add_key(std::vector<std::string>& order, std::string key);
void put_column(const Hdf5Output& frame, std::vector<std::string>& order, const Column& column);

}  // namespace famc

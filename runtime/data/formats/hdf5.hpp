#pragma once

// Reading HDF5 whose layout is not known in advance. Every failure is a UserError that names the place.

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "runtime/data/progress.hpp"

namespace famc {

/// Sets a list of file access properties so that HDF5 takes no lock. Cluster file systems refuse locks in
/// ways that HDF5 does not forgive, and a notebook that has the file open holds one. Returns HDF5's status.
int avoid_file_locks(std::int64_t access_list);

bool is_hdf5(const std::string& path);

/// A run of positions along an array's first side.
struct Slab {
  std::int64_t first = 0;
  std::int64_t beyond = 0;
};

/// A group, a dataset, an attribute, or one field of a compound dataset. Fields count as children, so
/// that a table of old anndata reads like the group that replaced it.
class Hdf5Node {
 public:
  static Hdf5Node open(const std::string& path);

  bool is_group() const;
  std::vector<std::string> children() const;
  bool has(const std::string& child) const;
  Hdf5Node operator[](const std::string& child) const;
  std::optional<Hdf5Node> attribute(const std::string& name) const;
  /// Empty if there is no such attribute.
  std::string text_attribute(const std::string& name) const;

  std::vector<std::int64_t> shape() const;
  double entry_count() const;
  /// How many positions of the first side are compressed together.
  std::int64_t chunk_height() const;
  bool is_text() const;
  /// All entries, or those of a slab of a dataset, row-major, as float, double, int32 or int64.
  template <class T>
  std::vector<T> numbers(const ProgressSpan& progress = {}, std::optional<Slab> slab = {}) const;
  /// All entries; numbers are written out, and NaN is empty.
  std::vector<std::string> strings() const;

  /// Its path inside the file.
  const std::string& name() const { return name_; }
  [[noreturn]] void fail(const std::string& fault) const;

 private:
  /// An identifier that is closed with its last owner.
  using Handle = std::shared_ptr<const std::int64_t>;

  Handle own(std::int64_t id) const;
  void check(std::int64_t status) const;
  Handle type() const;
  Handle entry_type() const;
  void read(std::int64_t memory_type, void* destination, const ProgressSpan& progress,
            std::optional<Slab> slab = {}) const;

  Handle handle_;
  std::string file_;
  std::string name_;
  std::string field_;
};

}  // namespace famc

#pragma once

// A file that is known by its descriptor alone, so it lasts whatever becomes of its name.

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string>

#include "runtime/system/platform.hpp"

namespace famc {

std::filesystem::path scratch_folder();

struct Extent {
  std::int64_t start = 0;
  std::int64_t bytes = 0;
};

class OpenFile {
 public:
  /// An empty one, with no name, in the scratch folder.
  OpenFile();
  /// `name` is for messages.
  OpenFile(Descriptor descriptor, std::string name);

  const std::string& name() const { return name_; }

  /// Returns where the bytes start.
  std::int64_t append(std::span<const std::byte> bytes);
  void overwrite(std::int64_t start, std::span<const std::byte> bytes);

  void fill(std::int64_t start, std::span<std::byte> bytes) const;
  /// Hands `take` each extent that is not empty, in order. Neighbours are read together. Any thread may read.
  void read(std::span<const Extent> extents,
            const std::function<void(std::size_t index, const std::byte* bytes)>& take) const;

 private:
  std::string name_;
  Descriptor descriptor_;
  std::int64_t appended_ = 0;
};

}  // namespace famc

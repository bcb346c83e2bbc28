#include "runtime/system/open_file.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>
#include <vector>

#include "runtime/system/context.hpp"

namespace famc {
namespace {

/// Copying this much costs about as much as one more call.
constexpr std::int64_t longest_gap = 4096;
/// Stays in the cache.
constexpr std::int64_t longest_read = std::int64_t{1} << 18U;

[[noreturn]] void fail(const char* verb, const std::string& name) {
  const int error = errno;
  throw std::system_error(error, std::generic_category(), fmt::format("cannot {} {}", verb, name));
}

}  // namespace

std::filesystem::path scratch_folder() {
  return context().scratch.empty() ? std::filesystem::temp_directory_path() : context().scratch;
}

OpenFile::OpenFile()
    : name_("the working copy of the data in " + scratch_folder().string()),
      descriptor_(Descriptor::nameless_in(scratch_folder())) {
  if (!descriptor_) fail("write", name_);
}

OpenFile::OpenFile(Descriptor descriptor, std::string name)
    : name_(std::move(name)), descriptor_(std::move(descriptor)) {
  if (!descriptor_) fail("read", name_);
}

std::int64_t OpenFile::append(std::span<const std::byte> bytes) {
  overwrite(appended_, bytes);
  return std::exchange(appended_, appended_ + std::ssize(bytes));
}

void OpenFile::overwrite(std::int64_t start, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const std::int64_t count = descriptor_.write(start, bytes);
    if (count < 0) fail("write", name_);
    bytes = bytes.subspan(count);
    start += count;
  }
}

void OpenFile::fill(std::int64_t start, std::span<std::byte> bytes) const {
  while (!bytes.empty()) {
    const std::int64_t count = descriptor_.read(start, bytes);
    if (count < 0) fail("read", name_);
    if (count == 0) throw std::runtime_error(fmt::format("cannot read {}: it has been cut short", name_));
    bytes = bytes.subspan(count);
    start += count;
  }
}

void OpenFile::read(std::span<const Extent> extents,
                    const std::function<void(std::size_t, const std::byte*)>& take) const {
  std::vector<std::byte> buffer;
  for (std::size_t first = 0, beyond = 0; first < extents.size(); first = beyond) {
    const std::int64_t start = extents[first].start;
    std::int64_t end = start + extents[first].bytes;
    for (beyond = first + 1; beyond < extents.size(); ++beyond) {
      const Extent& next = extents[beyond];
      if (next.start < start || next.start > end + longest_gap || next.start > start + longest_read) break;
      end = std::max(end, next.start + next.bytes);
    }
    const auto length = static_cast<std::size_t>(end - start);
    if (buffer.size() < length) buffer.resize(length);
    fill(start, {buffer.data(), length});
    for (std::size_t i = first; i < beyond; ++i) {
      if (extents[i].bytes > 0) take(i, &buffer[extents[i].start - start]);
    }
  }
}

}  // namespace famc

#include "runtime/data/formats/hdf5_filters.hpp"

#include <hdf5.h>
#include <liblzf/lzf.h>

#include <array>
#include <cerrno>
#include <limits>

#include "runtime/data/wording.hpp"

namespace famc {
namespace {

constexpr H5Z_filter_t lzf_filter = 32000;

/// Returns the size of the result, or 0 for a failure. h5py stores that size as the third parameter.
std::size_t undo_lzf(unsigned flags, std::size_t parameter_count, const unsigned* parameters,
                     std::size_t bytes, std::size_t* buffer_size, void** buffer) {
  if ((flags & H5Z_FLAG_REVERSE) == 0 || bytes == 0) return 0;
  std::size_t room = parameter_count > 2 && parameters[2] > 0 ? parameters[2] : *buffer_size;
  // The stored size is too small for chunks of variable-length strings.
  for (; room <= std::numeric_limits<unsigned>::max(); room *= 2) {
    void* result = H5allocate_memory(room, false);
    if (result == nullptr) return 0;
    const unsigned size =
        lzf_decompress(*buffer, static_cast<unsigned>(bytes), result, static_cast<unsigned>(room));
    const bool needs_room = size == 0 && errno == E2BIG;
    if (size > 0) {
      H5free_memory(*buffer);
      *buffer = result;
      *buffer_size = room;
      return size;
    }
    H5free_memory(result);
    if (!needs_room) break;
  }
  return 0;
}

}  // namespace

void register_lzf_filter() {
  static const H5Z_class2_t lzf = {H5Z_CLASS_T_VERS, lzf_filter, 0, 1, "lzf", nullptr, nullptr, undo_lzf};
  H5Zregister(&lzf);
}

std::optional<std::string> find_unknown_filter(hid_t dataset) {
  const hid_t creation = H5Dget_create_plist(dataset);
  std::optional<std::string> unknown;
  for (int i = 0; i < H5Pget_nfilters(creation) && !unknown; ++i) {
    std::array<char, 32> name{};
    const H5Z_filter_t filter =
        H5Pget_filter2(creation, i, nullptr, nullptr, nullptr, name.size(), name.data(), nullptr);
    if (H5Zfilter_avail(filter) <= 0)
      unknown = "filter " + std::to_string(filter) + " " + in_quotes(name.data());
  }
  H5Pclose(creation);
  return unknown;
}

}  // namespace famc

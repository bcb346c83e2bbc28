#include "runtime/data/formats/hdf5_filters.hpp"

#include <hdf5.h>
#include <libdeflate.h>
#include <liblzf/lzf.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <limits>
#include <memory>
#include <vector>

#include "runtime/system/wording.hpp"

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

struct ChunkedList {
  hsize_t length = 0;
  hsize_t chunk_length = 0;
  bool shuffled = false;  ///< the entries' first bytes come first, then their second bytes, and so on
};

std::optional<ChunkedList> as_deflated_list(hid_t dataset) {
  const hid_t creation = H5Dget_create_plist(dataset);
  const hid_t space = H5Dget_space(dataset);
  std::vector<H5Z_filter_t> filters(std::max(0, H5Pget_nfilters(creation)));
  for (unsigned i = 0; i < filters.size(); ++i) {
    filters[i] = H5Pget_filter2(creation, i, nullptr, nullptr, nullptr, 0, nullptr, nullptr);
  }
  ChunkedList list{.shuffled = filters == std::vector{H5Z_FILTER_SHUFFLE, H5Z_FILTER_DEFLATE}};
  const bool suits = (list.shuffled || filters == std::vector{H5Z_FILTER_DEFLATE}) &&
                     H5Sget_simple_extent_ndims(space) == 1 &&
                     H5Sget_simple_extent_dims(space, &list.length, nullptr) == 1 &&
                     H5Pget_chunk(creation, 1, &list.chunk_length) == 1 && list.chunk_length > 0;
  H5Sclose(space);
  H5Pclose(creation);
  return suits ? std::optional(list) : std::nullopt;
}

/// `result` has room for exactly one chunk.
bool inflate_chunk(const std::vector<char>& packed, const ChunkedList& list, std::size_t entry_bytes,
                   char* result) {
  const std::unique_ptr<libdeflate_decompressor, void (*)(libdeflate_decompressor*)> inflater(
      libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  const std::size_t bytes = list.chunk_length * entry_bytes;
  std::vector<char> planes(list.shuffled ? bytes : 0);
  if (!inflater || libdeflate_zlib_decompress(inflater.get(), packed.data(), packed.size(),
                                              list.shuffled ? planes.data() : result, bytes,
                                              nullptr) != LIBDEFLATE_SUCCESS) {
    return false;
  }
  for (std::size_t byte = 0; list.shuffled && byte < entry_bytes; ++byte) {
    for (std::size_t i = 0; i < list.chunk_length; ++i)
      result[i * entry_bytes + byte] = planes[byte * list.chunk_length + i];
  }
  return true;
}

bool read_packed_chunk(hid_t dataset, hsize_t start, std::size_t most_bytes, std::vector<char>& packed) {
  hsize_t bytes = 0;
  if (H5Dget_chunk_storage_size(dataset, &start, &bytes) < 0 || bytes == 0 || bytes > most_bytes)
    return false;
  packed.resize(bytes);
  std::uint32_t skipped_filters = 0;
#if H5_VERSION_GE(2, 0, 0)
  std::size_t room = bytes;
  const herr_t status = H5Dread_chunk2(dataset, H5P_DEFAULT, &start, &skipped_filters, packed.data(), &room);
#else
  const herr_t status = H5Dread_chunk(dataset, H5P_DEFAULT, &start, &skipped_filters, packed.data());
#endif
  return status >= 0 && skipped_filters == 0;
}

}  // namespace

void register_lzf_filter() {
  static const H5Z_class2_t lzf = {H5Z_CLASS_T_VERS, lzf_filter, 0, 1, "lzf", nullptr, nullptr, undo_lzf};
  // h5py may share the library, and its own filter also writes.
  if (H5Zfilter_avail(lzf_filter) <= 0) H5Zregister(&lzf);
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

bool inflate_in_parallel(hid_t dataset, hid_t memory_type, std::uint64_t first, std::uint64_t beyond,
                         void* destination, const ProgressSpan& progress) {
  constexpr std::size_t batch_entries = std::size_t{1} << 22U;
  const std::optional<ChunkedList> list = as_deflated_list(dataset);
  if (!list || list->chunk_length > batch_entries) return false;
  const hid_t file_type = H5Dget_type(dataset);
  const std::size_t file_bytes = H5Tget_size(file_type);
  const std::size_t memory_bytes = H5Tget_size(memory_type);
  const std::size_t chunk_bytes = list->chunk_length * file_bytes;
  const std::size_t batch_chunks = std::min<std::size_t>(batch_entries / list->chunk_length, 4096);
  const H5T_class_t kind = H5Tget_class(file_type);
  bool sound = (kind == H5T_INTEGER || kind == H5T_FLOAT) && file_bytes <= sizeof(double);

  std::vector<std::vector<char>> packed;
  std::vector<char> batch;
  for (hsize_t start = first - (first % list->chunk_length); sound && start < beyond;
       start += batch_chunks * list->chunk_length) {
    const std::size_t entries = std::min<hsize_t>(batch_chunks * list->chunk_length, beyond - start);
    const std::size_t chunks = (entries + list->chunk_length - 1) / list->chunk_length;
    packed.resize(chunks);
    batch.resize(chunks * list->chunk_length * std::max(file_bytes, memory_bytes));
    for (std::size_t i = 0; sound && i < chunks; ++i) {
      sound = read_packed_chunk(dataset, start + i * list->chunk_length, 2 * chunk_bytes + 1024, packed[i]);
    }
    if (!sound) break;
#pragma omp parallel for schedule(dynamic) reduction(&& : sound) if (chunks > 1)
    for (std::size_t i = 0; i < chunks; ++i) {
      sound = sound && inflate_chunk(packed[i], *list, file_bytes, &batch[i * chunk_bytes]);
    }
    sound = sound && H5Tconvert(file_type, memory_type, entries, batch.data(), nullptr, H5P_DEFAULT) >= 0;
    const std::size_t skipped = start < first ? first - start : 0;
    std::memcpy(static_cast<char*>(destination) + (start + skipped - first) * memory_bytes,
                &batch[skipped * memory_bytes], (entries - skipped) * memory_bytes);
    progress.update(static_cast<double>(start + entries) / static_cast<double>(beyond));
  }
  H5Tclose(file_type);
  return sound;
}

}  // namespace famc

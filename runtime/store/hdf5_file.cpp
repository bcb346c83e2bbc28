#include "runtime/store/hdf5_file.hpp"

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <system_error>

#include "runtime/system/atomic_file.hpp"

namespace famc {

void create_hdf5(const std::filesystem::path& path, const std::function<void(HighFive::Group)>& write,
                 const std::string& header) {
  const HighFive::SilenceHDF5 silence;
  // A failed write is thrown once, and need not be logged again by each object that then fails to close.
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
      write(file.getGroup("/"));
      file.flush();
    } catch (const HighFive::Exception& error) {
      const std::string reason = errno != 0 ? std::generic_category().message(errno) : error.what();
      throw std::runtime_error("cannot write " + path.string() + ": " + reason);
    }
    std::fstream start(partial, std::ios::in | std::ios::out | std::ios::binary);
    if (!(start << header << std::flush)) throw std::runtime_error("cannot write " + path.string());
  });
}

void write_texts(HighFive::DataSet& dataset, const std::vector<std::string>& texts) {
  std::vector<const char*> pointers(texts.size());
  std::ranges::transform(texts, pointers.begin(), [](const std::string& text) { return text.c_str(); });
  if (!texts.empty()) dataset.write_raw(pointers.data(), dataset.getDataType());
}

}  // namespace famc

#include "runtime/system/atomic_file.hpp"

#include <cerrno>
#include <fstream>
#include <system_error>

#include "runtime/system/platform.hpp"

namespace famc {

namespace fs = std::filesystem;

void replace_file(const fs::path& path, const std::function<void(const fs::path&)>& write) {
  const fs::path partial = fs::path(path).concat(".partial");
  try {
    fs::remove(partial);
    write(partial);
    // A power cut must not swap a whole file for an empty one. With nothing to lose, do not wait for the
    // disk.
    if (fs::exists(path)) flush_to_disk(partial);
    fs::rename(partial, path);
  } catch (...) {
    std::error_code ignored;
    fs::resize_file(partial, 0, ignored);  // frees the space even if the writer could not close the file
    fs::remove(partial, ignored);
    throw;
  }
}

void replace_text(const fs::path& path, std::string_view text) {
  replace_text(path, [&](const auto& append) { append(text); });
}

void replace_text(const fs::path& path,
                  const std::function<void(const std::function<void(std::string_view)>&)>& write) {
  replace_file(path, [&](const fs::path& partial) {
    std::ofstream file(partial, std::ios::binary);
    const auto check = [&] {
      if (!file) throw std::system_error(errno, std::generic_category(), "cannot write " + path.string());
    };
    write([&](std::string_view text) {
      file << text;
      check();
    });
    file.close();
    check();
  });
}

}  // namespace famc

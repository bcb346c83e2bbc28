#pragma once

#include <filesystem>
#include <functional>
#include <string_view>

namespace famc {

/// Has `write` fill a file beside `path`, then renames it, so that `path` is always whole. If anything
/// fails, `path` is as it was.
void replace_file(const std::filesystem::path& path,
                  const std::function<void(const std::filesystem::path&)>& write);

/// `write` is given a function that appends text.
void replace_text(const std::filesystem::path& path,
                  const std::function<void(const std::function<void(std::string_view)>&)>& write);
void replace_text(const std::filesystem::path& path, std::string_view text);

}  // namespace famc

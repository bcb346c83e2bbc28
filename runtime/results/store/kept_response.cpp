#include "runtime/results/store/kept_response.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include "runtime/infer/linear_response.hpp"
#include "runtime/results/store/fingerprint.hpp"
#include "runtime/results/store/folder.hpp"
#include "runtime/system/atomic_file.hpp"
#include "runtime/system/keys.hpp"

namespace famc {

namespace fs = std::filesystem;

namespace {

/// Larger draws are not left in a user's folder. The summaries that they give are kept all the same.
constexpr std::int64_t most_kept_bytes = std::int64_t{1} << 30U;

/// It is followed by the entries, and then by the draws.
struct Header {
  std::uint64_t seal = 0;
  std::int64_t entries = 0;
  std::int64_t draws = 0;
  std::int64_t flat_draws = 0;
};

template <class Value>
std::string_view text_of(std::span<const Value> values) {
  return {reinterpret_cast<const char*>(values.data()), values.size_bytes()};
}

std::int64_t bytes_of_draws(const Response& response) {
  return (response.draws + response.flat_draws) * response.floats() * std::int64_t{sizeof(float)};
}

void for_each_draw(const Response& response, const std::function<void(const std::vector<float>&)>& use) {
  for (std::int64_t draw = 0; draw < response.draws + response.flat_draws; ++draw)
    use(response.read(draw, {.count = response.floats()}));
}

std::uint64_t sealed(const Response& response, std::uint64_t key) {
  key = mix_keys(mix_keys(key, response.draws), hash_of(response.entries));
  for_each_draw(response, [&](const std::vector<float>& draw) { key = mix_keys(key, hash_of(draw)); });
  return key;
}

/// Nothing if the file is absent, damaged, or of another fit.
std::optional<Response> read_kept(const fs::path& path, std::uint64_t key) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return std::nullopt;
  Response response{.file = std::make_shared<OpenFile>(descriptor, path.string())};
  const auto size = static_cast<double>(lseek(descriptor, 0, SEEK_END));
  close(descriptor);
  const auto fits = [&](std::int64_t count, double each) {
    return count >= 0 && static_cast<double>(count) * each <= size;
  };
  try {
    Header header;
    response.file->fill(0, std::as_writable_bytes(std::span(&header, 1)));
    if (!fits(header.entries, sizeof(Response::Entry))) return std::nullopt;
    response.entries.resize(header.entries);
    response.file->fill(sizeof(header), std::as_writable_bytes(std::span(response.entries)));
    response.first_byte =
        static_cast<std::int64_t>(sizeof(header) + (header.entries * sizeof(Response::Entry)));
    response.draws = header.draws;
    response.flat_draws = header.flat_draws;
    if (fits(response.floats(), sizeof(float)) && fits(header.draws, 1) && fits(header.flat_draws, 1) &&
        sealed(response, key) == header.seal)
      return response;
  } catch (const std::runtime_error&) {
    return std::nullopt;
  }
  return std::nullopt;
}

void keep(const fs::path& path, const Response& response, std::uint64_t key) {
  const Header header{sealed(response, key), std::ssize(response.entries), response.draws,
                      response.flat_draws};
  try {
    fs::create_directory(path.parent_path());
    replace_text(path, [&](const auto& append) {
      append(text_of<Header>({&header, 1}));
      append(text_of<Response::Entry>(response.entries));
      for_each_draw(response, [&](const std::vector<float>& draw) { append(text_of<float>(draw)); });
    });
  } catch (const std::system_error& error) {
    rmdir(path.parent_path().c_str());
    notify(fmt::format("note: the sds will be computed again, as they cannot be kept in {}: {}",
                       path.parent_path().string(), error.code().message()));
  }
}

}  // namespace

std::uint64_t seal_of(const Result& result, std::uint64_t key) {
  for (const GuideValues& guide : result.fit.posterior) {
    for (const std::vector<float>& part : guide) key = mix_keys(key, hash_of(part));
  }
  return fingerprint(result.problem, result.options, key);
}

std::shared_ptr<const Response> response_of(const Result& result) {
  KeptResponse& kept = *result.response;
  const std::scoped_lock lock(kept.mutex);
  const std::uint64_t key = seal_of(result, result.fit.steps);
  if (kept.response && kept.seal == key) return kept.response;
  const fs::path path = result.file.empty() ? fs::path() : cache_of(result.file) / "response";
  std::optional<Response> response = read_kept(path, key);
  if (!response) {
    Query query(result);
    response = linear_response(query.model, query.data, result.options, result.fit, result.is_placed);
    if (!path.empty() && bytes_of_draws(*response) <= most_kept_bytes) keep(path, *response, key);
  }
  kept.seal = key;
  return kept.response = std::make_shared<const Response>(*std::move(response));
}

}  // namespace famc

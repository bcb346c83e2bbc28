#include "runtime/results/store/kept_response.hpp"

#include <fmt/format.h>

#include "runtime/infer/linear_response.hpp"
#include "runtime/results/store/fingerprint.hpp"
#include "runtime/results/store/folder.hpp"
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
  std::int64_t floats = 0;
  std::int64_t quality = 0;
};

std::int64_t bytes_of_draws(const Response& response) {
  return (response.draws + response.flat_draws) * response.floats * std::int64_t{sizeof(float)};
}

void for_each_draw(const Response& response, const std::function<void(const std::vector<float>&)>& use) {
  for (std::int64_t draw = 0; draw < response.draws + response.flat_draws; ++draw)
    use(response.read(draw, {.count = response.floats}));
}

std::uint64_t sealed(const Response& response, std::uint64_t key) {
  key = mix_keys(mix_keys(mix_keys(key, response.draws), static_cast<std::uint64_t>(response.quality)),
                 hash_of(response.entries));
  for_each_draw(response, [&](const std::vector<float>& draw) { key = mix_keys(key, hash_of(draw)); });
  return key;
}

/// Nothing if the file is absent, damaged, or of another fit.
std::optional<Response> read_kept(const fs::path& path, std::uint64_t key) {
  Descriptor descriptor = Descriptor::for_reading(path);
  if (!descriptor) return std::nullopt;
  const auto size = static_cast<double>(descriptor.size());
  Response response{.file = std::make_shared<OpenFile>(std::move(descriptor), path.string())};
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
    response.floats = header.floats;
    response.quality = static_cast<Response::Quality>(header.quality);
    if (fits(response.floats, sizeof(float)) && fits(header.draws, 1) && fits(header.flat_draws, 1) &&
        sealed(response, key) == header.seal)
      return response;
  } catch (const std::runtime_error&) {
    return std::nullopt;
  }
  return std::nullopt;
}

void keep(const fs::path& path, const Response& response, std::uint64_t key) {
  const Header header{sealed(response, key), std::ssize(response.entries),
                      response.draws,        response.flat_draws,
                      response.floats,       static_cast<std::int64_t>(response.quality)};
  keep_in_cache(path, "the sds", [&](const auto& append) {
    append(bytes_in<Header>({&header, 1}));
    append(bytes_in<Response::Entry>(response.entries));
    for_each_draw(response, [&](const std::vector<float>& draw) { append(bytes_in<float>(draw)); });
  });
}

Response compute(const Result& result) {
  std::vector<bool> is_free(result.fit.posterior.size());
  for (std::size_t i = 0; i < is_free.size(); ++i)
    is_free[i] = !result.trained || result.fit.posterior[i] != result.trained->fit.posterior[i];
  Query query(result);
  Response response = linear_response(query.model, query.data, result.options, result.fit, is_free);
  if (!result.trained) return response;
  Response held = *response_of(*result.trained);
  std::erase_if(held.entries, [&](const Response::Entry& entry) { return is_free[entry.variable]; });
  response.held = std::make_shared<const Response>(std::move(held));
  return response;
}

std::string notice_for(const Response& response) {
  switch (response.quality) {
    case Response::Quality::Exact: return "";
    case Response::Quality::Drawn:
      return fmt::format("note: the sds come from {} draws, whose noise is at most {:.0f}% of an sd",
                         response.draws, 100 / std::sqrt(2 * response.draws));
    case Response::Quality::Saddle:
      return "warning: this fit is short of an optimum in some direction, so its sds are rough";
    case Response::Quality::Absent:
      return "warning: this fit's curvature is not finite, so its sds leave out all correlations";
  }
  return "";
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
    response = compute(result);
    if (!path.empty() && bytes_of_draws(*response) <= most_kept_bytes) keep(path, *response, key);
  }
  if (!result.trained || response->quality != Response::Quality::Drawn) notify(notice_for(*response));
  kept.seal = key;
  return kept.response = std::make_shared<const Response>(*std::move(response));
}

}  // namespace famc

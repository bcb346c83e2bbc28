#include "runtime/results/store/kept_summaries.hpp"

#include <fmt/format.h>

#include <fstream>

#include "runtime/results/analysis/network_model.hpp"
#include "runtime/results/store/folder.hpp"
#include "runtime/results/store/kept_response.hpp"
#include "runtime/results/store/layout.hpp"
#include "runtime/system/keys.hpp"
#include "runtime/system/memory.hpp"

namespace famc {

namespace fs = std::filesystem;

namespace {

constexpr double seconds_worth_keeping = 3;
constexpr const char* unnamed_task = "computing posterior summaries";

const char* word_for(Statistic statistic) { return statistic == Statistic::Sd ? "sd" : "mean"; }

/// Empty unless the request is for one of the model's quantities.
std::string name_of(const Query& query, const Request& request) {
  const auto found = std::ranges::find(query.model.quantities, request.value, &Quantity::value);
  return found == query.model.quantities.end() ? "" : found->name;
}

std::string task_of(const Query& query, const Request& request) {
  const std::string name = name_of(query, request);
  return name.empty() ? unnamed_task
                      : fmt::format("computing the {} of {}", word_for(request.statistic), name);
}

/// Empty if there is nowhere to keep it. The file holds a seal, and then the values.
fs::path file_for(const Query& query, const Request& request) {
  const std::string name = name_of(query, request);
  if (name.empty() || query.result.file.empty()) return {};
  return cache_of(query.result.file) / fmt::format("{}.{}", link_name(name), word_for(request.statistic));
}

/// Ties the values to the fit and to what was asked of it.
std::uint64_t seal(const Query& query, const Request& request, const std::vector<float>& values) {
  const std::uint64_t key = mix_keys(hash_of(values), hash_of(request.axes));
  return seal_of(query.result, mix_keys(key, hash_of(file_for(query, request).filename().string())));
}

std::size_t entries_of(const Query& query, const Request& request) {
  return static_cast<std::size_t>(query.model.graph->volume(Axes(request.axes)));
}

void keep(const Query& query, const Request& request, const std::vector<float>& values) {
  const fs::path file = file_for(query, request);
  if (file.empty()) return;
  const std::uint64_t key = seal(query, request, values);
  keep_in_cache(file, "'" + name_of(query, request) + "'", [&](const auto& append) {
    append(bytes_in<std::uint64_t>({&key, 1}));
    append(bytes_in<float>(values));
  });
}

/// Whole summaries of a network that are cheaper to make at once than one by one.
std::vector<std::vector<float>> summarise_together(Query& query, std::vector<Request> requests) {
  std::vector<std::vector<float>> all;
  for (const Request& request : requests) {
    if (auto kept = find_kept(query, request)) all.push_back(*std::move(kept));
  }
  if (all.size() == requests.size()) return all;
  all.clear();
  for (Request& request : requests) {
    if (request.statistic == Statistic::Sd && edges_follow_fit(query.model))
      request.response = response_of(query.result);
  }
  report_progress({task_of(query, requests[0])});
  const Stopwatch watch;
  all = summarise(query.model, query.data, query.posterior, requests);
  if (watch.seconds() <= seconds_worth_keeping) return all;
  for (std::size_t index = 0; index < all.size(); ++index) keep(query, requests[index], all[index]);
  return all;
}

/// A request that was kept, or that is made together with others.
std::optional<std::vector<float>> find_whole(Query& query, const Request& request) {
  if (auto kept = find_kept(query, request)) return kept;
  // An sd that needs the fit's response costs far more than its mean.
  if (!is_network(query.model) || edges_follow_fit(query.model)) return std::nullopt;
  const std::vector<Request> ranking = ranking_requests(query.model);
  const auto same = std::ranges::find_if(ranking, [&](const Request& one) {
    return one.value == request.value && one.axes == request.axes && one.statistic == request.statistic;
  });
  if (same == ranking.end()) return std::nullopt;
  return std::move(summarise_together(query, ranking)[same - ranking.begin()]);
}

}  // namespace

std::optional<std::vector<float>> find_kept(const Query& query, const Request& request) {
  std::ifstream file(file_for(query, request), std::ios::binary);
  const std::size_t bytes = entries_of(query, request) * sizeof(float);
  std::uint64_t key = 0;
  if (!file.read(reinterpret_cast<char*>(&key), sizeof(key)) ||
      static_cast<double>(bytes) > room_for(Work::Summarise))
    return std::nullopt;
  std::vector<float> values(entries_of(query, request));
  file.read(reinterpret_cast<char*>(values.data()), static_cast<std::streamsize>(bytes));
  if (!file || key != seal(query, request, values)) return std::nullopt;
  return values;
}

void summarise_and_keep(Query& query, const std::vector<Request>& requests, const RowsSink& sink) {
  const Request& request = requests.at(0);
  if (auto kept = requests.size() == 1 ? find_whole(query, request) : std::nullopt) {
    std::vector<std::vector<float>> all(1);
    all[0] = *std::move(kept);
    sink(0, all);
    return;
  }
  const std::string task = requests.size() > 1 ? unnamed_task : task_of(query, request);
  std::vector<Request> corrected = requests;
  if (request.statistic == Statistic::Sd) corrected[0].response = response_of(query.result);
  report_progress({task});
  const Stopwatch watch;
  const std::size_t whole = entries_of(query, request);
  std::size_t done = 0;
  summarise_by_rows(
      query.model, query.data, query.posterior, corrected, [&](std::int64_t first, auto& values) {
        done += values[0].size();
        if (requests.size() == 1 && values[0].size() == whole && watch.seconds() > seconds_worth_keeping)
          keep(query, request, values[0]);
        sink(first, values);
        if (done < whole) report_progress({task, static_cast<double>(done) / static_cast<double>(whole)});
      });
}

Ranking rank_edges(const Result& result) {
  Query query(result);
  std::vector<std::vector<float>> all = summarise_together(query, ranking_requests(query.model));
  all.resize(3, std::vector<float>(all[0].size(), NAN));
  return {{all[0].begin(), all[0].end()}, {all[1].begin(), all[1].end()}, {all[2].begin(), all[2].end()}};
}

std::vector<double> edge_effects(const Result& result) {
  Query query(result);
  const Request request = edge_request(query.model, Statistic::Mean, "effect");
  if (!request.value) return std::vector<double>(entries_of(query, request), NAN);
  const std::vector<std::vector<float>> all = summarise_together(query, {request});
  return {all[0].begin(), all[0].end()};
}

}  // namespace famc

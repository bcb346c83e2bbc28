#include "runtime/data/binding/variation.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "runtime/system/team.hpp"

namespace famc {
namespace {

/// What is summed over the samples for each feature.
enum Sum : std::uint8_t { Total, Squares, Entropy, Gaps, DepthOfGaps, SumCount };
/// And for the whole matrix.
enum Overall : std::uint8_t { Samples, Depth, Negatives, Fractions, OverOne, OverLogs, OverallCount };

/// No logarithm is larger, and no percentage.
constexpr double largest_log = 100;
/// The share of the entries above 1 that may be mistyped.
constexpr double most_wild = 1e-3;

class Sums {
 public:
  explicit Sums(std::size_t features) : sums_(features * SumCount) {
    for (std::size_t count = 1; count < logs_.size(); ++count) logs_[count] = std::log(count);
  }

  /// Its rows are the samples.
  void add(const LabelledArray& matrix, const Places& rows, const Places& columns) {
    for (std::size_t row = 0; row < rows.size(); ++row) {
      if (rows[row] < 0) continue;
      entries_.clear();
      const auto take = [&](std::size_t column, float value) {
        if (value != 0 && columns[column] >= 0) entries_.emplace_back(columns[column], value);
      };
      if (matrix.sparse) {
        for (std::int64_t i = matrix.sparse->offsets[row]; i < matrix.sparse->offsets[row + 1]; ++i)
          take(matrix.sparse->columns[i], matrix.sparse->values[i]);
      } else {
        for (std::size_t column = 0; column < columns.size(); ++column)
          take(column, matrix.dense[(row * columns.size()) + column]);
      }
      add_sample();
    }
  }

  void join_ranks() {
    team::sum(sums_);
    team::sum(overall_);
  }

  bool are_counts() const {
    const bool are_unlogged = overall_[OverLogs] > most_wild * overall_[OverOne];
    return overall_[Negatives] == 0 && (overall_[Fractions] == 0 ? overall_[OverOne] > 0 : are_unlogged);
  }
  double mean(std::size_t feature) const { return at(feature, Total) / seen(feature); }
  double variance(std::size_t feature) const {
    return (at(feature, Squares) / seen(feature)) - (mean(feature) * mean(feature));
  }
  /// Of a Poisson distribution, for each sample. Counts that are noise alone have up to about 1.
  double deviance(std::size_t feature) const {
    const double total = at(feature, Total);
    const double share = total / (overall_[Depth] - at(feature, DepthOfGaps));
    return total == 0 ? 0 : 2 * (at(feature, Entropy) - (total * std::log(share))) / seen(feature);
  }

 private:
  double at(std::size_t feature, Sum sum) const { return sums_[(feature * SumCount) + sum]; }
  double seen(std::size_t feature) const { return std::max(overall_[Samples] - at(feature, Gaps), 1.0); }

  void add_sample() {
    double depth = 0;
    for (const auto& [feature, value] : entries_) depth += std::isnan(value) ? 0 : value;
    const double log_depth = std::log(depth);
    ++overall_[Samples];
    overall_[Depth] += depth;
    for (const auto& [feature, value] : entries_) {
      double* sums = &sums_[std::size_t{SumCount} * feature];
      if (std::isnan(value)) {
        ++sums[Gaps];
        sums[DepthOfGaps] += depth;
        continue;
      }
      sums[Total] += value;
      sums[Squares] += value * value;
      if (value < 0) overall_[Negatives] = 1;
      if (overall_[Negatives] > 0) continue;
      const bool is_whole = value == std::floor(value);
      if (!is_whole) overall_[Fractions] = 1;
      if (value > 1) ++overall_[OverOne];
      if (value > largest_log) ++overall_[OverLogs];
      const bool is_listed = is_whole && value < static_cast<double>(logs_.size());
      sums[Entropy] +=
          value * ((is_listed ? logs_[static_cast<std::size_t>(value)] : std::log(value)) - log_depth);
    }
  }

  std::vector<double> sums_;
  std::array<double, OverallCount> overall_{};
  std::array<double, 256> logs_{};
  std::vector<std::pair<std::int32_t, double>> entries_;
};

struct Point {
  double x;
  double y;
};

/// Runs along x, each of enough points and enough width to be steady, and the height of their lowest fifth.
/// The median would take real variation for noise among the abundant features, of which many have some.
std::vector<Point> find_trend(std::vector<Point> points) {
  constexpr double least_width = 0.25;
  const std::size_t least_points = std::clamp<std::size_t>(points.size() / 4, 1, 30);
  std::ranges::sort(points, {}, &Point::x);
  std::vector<Point> trend;
  for (std::span<Point> rest = points; !rest.empty();) {
    std::size_t length = std::min(least_points, rest.size());
    while (length < rest.size() && rest[length].x < rest[0].x + least_width) ++length;
    if (rest.size() - length < least_points) length = rest.size();
    const std::span<Point> run = rest.first(length);
    const double middle = run[length / 2].x;
    std::ranges::sort(run, {}, &Point::y);
    trend.push_back({middle, run[length / 5].y});
    rest = rest.subspan(length);
  }
  return trend;
}

/// Deviance grows with the mean, but at most in proportion to it.
double follow(const std::vector<Point>& trend, double x) {
  if (trend.size() == 1) return trend[0].y;
  const auto after = std::ranges::lower_bound(trend.begin() + 1, trend.end() - 1, x, {}, &Point::x);
  const Point& left = *(after - 1);
  const Point& right = *after;
  const double slope = right.x > left.x ? (right.y - left.y) / (right.x - left.x) : 0;
  if (x >= left.x && x <= right.x) return left.y + (slope * (x - left.x));
  const Point& end = x < left.x ? left : right;
  return end.y + (std::clamp(slope, 0.0, 1.0) * (x - end.x));
}

std::vector<double> excess_deviances(const Sums& sums, std::size_t size) {
  const auto varies = [&](std::size_t feature) { return sums.deviance(feature) > 0; };
  std::vector<Point> points;
  for (std::size_t feature = 0; feature < size; ++feature) {
    if (varies(feature)) points.push_back({std::log(sums.mean(feature)), std::log(sums.deviance(feature))});
  }
  const std::vector<Point> trend = find_trend(std::move(points));
  std::vector<double> scores(size, -1);
  for (std::size_t feature = 0; feature < size; ++feature) {
    if (!varies(feature)) continue;
    const double usual = std::exp(follow(trend, std::log(sums.mean(feature))));
    // The 1 keeps a rare feature from standing out by a chance excess over next to nothing.
    scores[feature] = (sums.deviance(feature) - usual) / (usual + 1);
  }
  return scores;
}

}  // namespace

Variability measure_variation(const BoundInput& bound, std::size_t side, const AxisLabels& labels) {
  const std::size_t size = labels[bound.axes[side]].size();
  Sums sums(size);
  if (bound.array.unread) {
    for_each_own_part(bound, std::ssize(labels[bound.axes[0]]), 0, [&](BoundInput& part, const Places&) {
      sums.add(part.array, part.places[0], part.places[1]);
    });
    sums.join_ranks();
  } else if (side == 1) {
    sums.add(bound.array, bound.places[0], bound.places[1]);
  } else {
    LabelledArray turned = bound.array;
    transpose(turned);
    sums.add(turned, bound.places[1], bound.places[0]);
  }
  Variability variation{.of_counts = sums.are_counts()};
  for (std::size_t feature = 0; feature < size; ++feature) variation.scores.push_back(sums.variance(feature));
  // An infinite entry is kept, so that it is refused with its row and column.
  if (std::ranges::any_of(variation.scores, [](double score) { return std::isnan(score); })) {
    std::ranges::replace_if(variation.scores, [](double score) { return std::isnan(score); }, INFINITY);
  } else if (variation.of_counts) {
    variation.scores = excess_deviances(sums, size);
  }
  return variation;
}

}  // namespace famc

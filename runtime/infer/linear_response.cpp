#include "runtime/infer/linear_response.hpp"

#include <Eigen/Eigenvalues>

#include <bit>

#include "runtime/infer/hessian.hpp"
#include "runtime/system/context.hpp"
#include "runtime/system/keys.hpp"
#include "runtime/system/team.hpp"

namespace famc {
namespace {

using Eigen::Index;
using Eigen::MatrixXd;
using Eigen::VectorXd;
using Eigen::VectorXf;

/// Of parameters. Up to this many, the whole Hessian is formed and the result has no noise.
constexpr Index most_exact = 512;
/// Of the largest curvature: float32 cannot tell less from none. The first holds for a whole Hessian that has
/// been measured again along its own eigenvectors.
constexpr double least_exact_curvature = 1e-9;
constexpr double flat_curvature = 1e-6;
/// In the guides' units. Noise in a fit may bend its softest directions the wrong way by up to the first of
/// these. By more than the second, it is at no optimum.
constexpr double most_doubt = 3e-3;
constexpr double least_saddle = 0.1;
/// On a log scale or a logit. A point estimate whose unit is larger lies against its bound.
constexpr float widest_bounded_unit = 1;
/// The draws get as many products as the fit took steps, or as cost so many multiply-adds.
constexpr double affordable_work = 3e10;
constexpr double fewest_draws = 12;
constexpr double most_draws = 256;
/// Each draw may have this share of the products, within the limits below. With fewer it misses the softest
/// directions, which makes every draw too short; fewer draws only make the result noisier.
constexpr double share_of_a_draw = 1.0 / 48;
constexpr double fewest_draw_products = 32;
constexpr double most_draw_products = 300;
/// Times that allowance. A trial of a few steps is not worth more, whatever the limits above.
constexpr double most_overrun = 3;
/// Random signs reach about 1 along every direction, so a shorter residual has left none unexplored.
constexpr double settled_residual = 0.1;
/// A quantity that a flat direction moves escapes each with a chance of a tenth.
constexpr std::int64_t most_flat_draws = 4;

struct NotFinite : std::exception {};

/// Two functions of a symmetric matrix, by its eigenvalues.
struct Spectrum {
  VectorXd inverse_root;
  VectorXd is_flat;

  bool is_saddle;

  Spectrum(const VectorXd& values, double least) : is_saddle(values.minCoeff() < -least_saddle) {
    least *= std::max(values.maxCoeff(), 1.0);
    is_flat = (values.array().abs() < least).cast<double>();
    // Beside one that has the wrong sign, an eigenvalue may lie near zero by chance.
    inverse_root =
        (1 - is_flat.array()) *
        values.array().abs().max(std::clamp(-values.minCoeff(), least, std::max(least, most_doubt))).rsqrt();
  }
};

class Responder {
 public:
  Responder(const Model& model, Hessian& hessian)
      : hessian_(hessian),
        response_{.entries = hessian.entries, .floats = hessian.size()},
        units_(VectorXf::Ones(hessian.size())) {
    for (const auto& [index, units] : hessian.point_units) {
      const Response::Entry& entry = hessian.entries[index];
      const float widest =
          model.variables[entry.variable].support == Support::Real ? INFINITY : widest_bounded_unit;
      units_.segment(entry.start, entry.count) = (units > widest).select(0, units);
    }
  }

  void solve_exactly() {
    const Index size = hessian_.size();
    MatrixXd basis = MatrixXd::Identity(size, size);
    Eigen::SelfAdjointEigenSolver<MatrixXd> solver;
    // Along an eigenvector, rounding is in proportion to that one's own eigenvalue, and not to the largest.
    for (int pass = 0; pass == 0 || (pass == 1 && solver.eigenvalues()[0] < std::sqrt(flat_curvature));
         ++pass) {
      MatrixXd products(size, size);
      for (Index i = 0; i < size; ++i) products.col(i) = multiply(basis.col(i).cast<float>()).cast<double>();
      products = MatrixXd(basis.transpose()) * products;
      basis = basis * solver.compute(MatrixXd((products + products.transpose()) / 2)).eigenvectors();
    }
    const Spectrum spectrum(solver.eigenvalues(), least_exact_curvature);
    if (spectrum.is_saddle) response_.quality = Response::Quality::Saddle;
    const auto times = [&](const VectorXd& function, const VectorXf& signs) -> VectorXf {
      const VectorXd along = basis.transpose() * signs.cast<double>().eval();
      return VectorXd(basis * function.cwiseProduct(along).eval()).cast<float>();
    };
    // The rows of a Hadamard matrix are orthogonal, so the mean over them is the expectation itself.
    VectorXf signs(size);
    for (unsigned draw = 0; draw < std::bit_ceil(static_cast<unsigned>(size)); ++draw) {
      for (unsigned i = 0; i < size; ++i) signs[i] = std::popcount(i & draw) % 2 == 0 ? 1 : -1;
      add(times(spectrum.inverse_root, signs), signs);
    }
    for (int draw = 0; draw < most_flat_draws && spectrum.is_flat.sum() > 0; ++draw) {
      for (Index i = 0; i < size; ++i) signs[i] = draw_for(mix_keys(draw, i));
      flat_.push_back(times(spectrum.is_flat, signs));
    }
  }

  void draw(double steps) {
    response_.quality = Response::Quality::Drawn;
    const double budget = std::max(steps, affordable_work / hessian_.cost());
    const auto limit = static_cast<Index>(
        std::ceil(std::min(std::clamp(budget * share_of_a_draw, fewest_draw_products, most_draw_products),
                           most_overrun * std::max(budget, 1.0) / fewest_draws)));
    const double count =
        std::floor(std::clamp(budget / static_cast<double>(lanczos(limit)), fewest_draws, most_draws));
    while (static_cast<double>(response_.draws) < count) {
      report_progress({"computing the sds", static_cast<double>(response_.draws) / count});
      lanczos(limit);
    }
  }

  /// The guides keep their own spread, and a point estimate has none to give.
  void give_up() {
    response_.draws = 0;
    file_ = std::make_shared<OpenFile>();
    response_.quality = Response::Quality::Absent;
    flat_.clear();
    for (const auto& [entry, units] : hessian_.point_units)
      units_.segment(response_.entries[entry].start, units.size()).setZero();
  }

  Response finish() {
    for (const VectorXf& direction : flat_) append(direction.cwiseProduct(units_), direction);
    // A point estimate that has no unit has no sd either.
    const VectorXf unmeasured = (units_.array() == 0).cast<float>();
    if (unmeasured.any()) append(unmeasured, unmeasured);
    response_.flat_draws = std::ssize(flat_) + (unmeasured.any() ? 1 : 0);
    response_.file = file_;
    return response_;
  }

 private:
  VectorXf multiply(const VectorXf& vector) {
    VectorXf product = hessian_(vector);
    if (!product.allFinite()) throw NotFinite();
    return product;
  }

  /// Adds one draw, and returns the number of its products. The basis waits in a file, as it may be many
  /// times the size of the fit.
  Index lanczos(Index limit) {
    VectorXf signs(hessian_.size());
    for (Index i = 0; i < signs.size(); ++i) signs[i] = (mix_keys(response_.draws, i) & 1U) != 0 ? 1 : -1;
    const double length = std::sqrt(static_cast<double>(signs.size()));
    const Index size = signs.size();
    VectorXd diagonal(limit);
    VectorXd beside = VectorXd::Zero(limit + 1);
    VectorXf now = signs / length;
    VectorXf before = VectorXf::Zero(signs.size());
    Index count = 0;
    // The residual is that of conjugate gradients, from the pivots of the tridiagonal matrix.
    for (double residual = length, pivot = 1; count < limit && residual > settled_residual; ++count) {
      basis_.overwrite(count * size * Index{sizeof(float)}, std::as_bytes(std::span(now.data(), size)));
      before = multiply(now) - (static_cast<float>(beside[count]) * before);
      diagonal[count] = before.cast<double>().dot(now.cast<double>());
      before -= static_cast<float>(diagonal[count]) * now;
      beside[count + 1] = before.cast<double>().norm();
      before /= static_cast<float>(beside[count + 1]);
      before.swap(now);
      pivot = diagonal[count] - (beside[count] * beside[count] / pivot);
      residual *= beside[count + 1] / std::abs(pivot);
    }
    Eigen::SelfAdjointEigenSolver<MatrixXd> solver;
    solver.computeFromTridiagonal(diagonal.head(count), beside.segment(1, count - 1));
    const Spectrum spectrum(solver.eigenvalues(), flat_curvature);
    if (spectrum.is_saddle) response_.quality = Response::Quality::Saddle;
    const auto times = [&](const VectorXd& function) {
      const VectorXd along = length * function.cwiseProduct(solver.eigenvectors().row(0).transpose());
      const VectorXd weights = solver.eigenvectors() * along;
      VectorXf total = VectorXf::Zero(size);
      for (Index i = 0; i < count; ++i) {
        basis_.fill(i * size * Index{sizeof(float)}, std::as_writable_bytes(std::span(now.data(), size)));
        total += static_cast<float>(weights[i]) * now;
      }
      return total;
    };
    add(times(spectrum.inverse_root), signs);
    // One draw's signs may have no part in a given flat direction, so every draw adds its own.
    if (spectrum.is_flat.sum() > 0) {
      flat_.resize(most_flat_draws, VectorXf::Zero(size));
      flat_[response_.draws % most_flat_draws] +=
          draw_for(mix_keys(response_.draws, size)) * times(spectrum.is_flat);
    }
    return count;
  }

  void add(const VectorXf& draw, const VectorXf& signs) {
    append(draw.cwiseProduct(units_), signs);
    ++response_.draws;
  }

  void append(VectorXf draw, const VectorXf& signs) {
    const std::span<float> entries(draw.data(), draw.size());
    for (Index i = 0; i < std::ssize(entries); ++i) entries[i] = Response::with_sign(entries[i], signs[i]);
    file_->append(std::as_bytes(entries));
  }

  Hessian& hessian_;
  Response response_;
  VectorXf units_;  ///< of the point estimates, and 1 for the others
  std::shared_ptr<OpenFile> file_ = std::make_shared<OpenFile>();
  OpenFile basis_;
  std::vector<VectorXf> flat_;
};

}  // namespace

Response linear_response(Model& model, const Dataset& data, FitOptions options, const Fit& fit,
                         const std::vector<bool>& is_free) {
  const team::Alone alone;
  report_progress({"computing the sds"});
  options = {.kl_weight = options.kl_weight, .device = DeviceChoice::Cpu};
  // A square that is multiplied out has lost the digits that a narrow ridge needs.
  Hessian hessian(model, data, options, fit.posterior, is_free, guide_entries(model) > most_exact);
  Responder draws(model, hessian);
  try {
    if (hessian.size() > most_exact) {
      draws.draw(static_cast<double>(fit.steps));
    } else if (hessian.size() > 0) {
      draws.solve_exactly();
    }
  } catch (const NotFinite&) {
    draws.give_up();
  }
  return draws.finish();
}

}  // namespace famc

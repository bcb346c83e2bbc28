#include "runtime/infer/linear_response.hpp"

#include <Eigen/Eigenvalues>

#include <bit>

#include "compiler/batching/samples.hpp"
#include "runtime/infer/hessian.hpp"
#include "runtime/system/context.hpp"
#include "runtime/system/keys.hpp"

namespace famc {
namespace {

using Eigen::Index;
using Eigen::MatrixXd;
using Eigen::VectorXd;
using Eigen::VectorXf;

/// Of parameters. Up to this many, the whole Hessian is formed and the result has no noise.
constexpr Index most_exact = 512;
/// Of a curvature, in the guides' units: float32 cannot tell less from none. The first holds for a whole
/// Hessian that has been measured again along its own eigenvectors.
constexpr double least_exact_curvature = 1e-9;
constexpr double least_curvature = 5e-7;
/// The draws get as many products as the fit took steps, or as cost so many multiply-adds.
constexpr double affordable_work = 3e10;
constexpr double fewest_draws = 12;
constexpr double most_draws = 256;
/// Each draw may have this share of the products, within the limits below. With fewer it misses the softest
/// directions, which makes every draw too short; fewer draws only make the result noisier.
constexpr double share_of_a_draw = 1.0 / 48;
constexpr double fewest_products = 32;
constexpr double most_products = 300;
/// Random signs reach about 1 along every direction, so a shorter residual has left none unexplored.
constexpr double settled_residual = 0.1;
/// A quantity that a flat direction moves escapes each with a chance of a tenth.
constexpr std::int64_t most_flat_draws = 4;

struct NotFinite : std::exception {};

/// Two functions of a symmetric matrix, by its eigenvalues.
struct Spectrum {
  VectorXd inverse_root;
  VectorXd is_flat;

  Spectrum(const VectorXd& values, double least) {
    // A fit that bends the wrong way by so much is known no better than that in any direction.
    const double doubt = std::min(-values.minCoeff(), 1.0);
    is_flat = (values.array().abs().max(doubt) < least).cast<double>();
    inverse_root = (1 - is_flat.array()) * values.array().abs().max(std::max(doubt, least)).rsqrt();
  }
};

class Responder {
 public:
  explicit Responder(Hessian& hessian) : hessian_(hessian), response_{.entries = hessian.kept} {}

  void solve_exactly() {
    const Index size = hessian_.size();
    MatrixXd basis = MatrixXd::Identity(size, size);
    Eigen::SelfAdjointEigenSolver<MatrixXd> solver;
    // Along an eigenvector, rounding is in proportion to that one's own eigenvalue, and not to the largest.
    for (int pass = 0; pass == 0 || (pass == 1 && solver.eigenvalues()[0] < std::sqrt(least_curvature));
         ++pass) {
      MatrixXd products(size, size);
      for (Index i = 0; i < size; ++i) products.col(i) = multiply(basis.col(i).cast<float>()).cast<double>();
      products = MatrixXd(basis.transpose()) * products;
      basis = basis * solver.compute(MatrixXd((products + products.transpose()) / 2)).eigenvectors();
    }
    const Spectrum spectrum(solver.eigenvalues(), least_exact_curvature);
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
    const double budget = std::max(steps, affordable_work / hessian_.cost());
    const auto limit =
        static_cast<Index>(std::clamp(budget * share_of_a_draw, fewest_products, most_products));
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
    flat_ = {VectorXf::Zero(response_.floats())};
    for (const auto& [entry, units] : hessian_.point_units)
      flat_[0].segment(response_.entries[entry].start, units.size()).setOnes();
    hessian_.point_units.clear();
  }

  Response finish() {
    for (VectorXf& direction : flat_) append(direction, direction);
    response_.flat_draws = std::ssize(flat_);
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
    const Index kept = response_.floats();
    VectorXd diagonal(limit);
    VectorXd beside = VectorXd::Zero(limit + 1);
    VectorXf now = signs / length;
    VectorXf before = VectorXf::Zero(signs.size());
    Index count = 0;
    // The residual is that of conjugate gradients, from the pivots of the tridiagonal matrix.
    for (double residual = length, pivot = 1; count < limit && residual > settled_residual; ++count) {
      basis_.overwrite(count * kept * Index{sizeof(float)}, std::as_bytes(std::span(now.data(), kept)));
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
    const Spectrum spectrum(solver.eigenvalues(), least_curvature);
    const auto times = [&](const VectorXd& function) {
      const VectorXd along = length * function.cwiseProduct(solver.eigenvectors().row(0).transpose());
      const VectorXd weights = solver.eigenvectors() * along;
      VectorXf total = VectorXf::Zero(kept);
      for (Index i = 0; i < count; ++i) {
        basis_.fill(i * kept * Index{sizeof(float)}, std::as_writable_bytes(std::span(now.data(), kept)));
        total += static_cast<float>(weights[i]) * now.head(kept);
      }
      return total;
    };
    add(times(spectrum.inverse_root), signs);
    if (spectrum.is_flat.sum() > 0 && std::ssize(flat_) < most_flat_draws)
      flat_.push_back(times(spectrum.is_flat));
    return count;
  }

  void add(VectorXf draw, const VectorXf& signs) {
    append(draw, signs);
    ++response_.draws;
  }

  void append(VectorXf& draw, const VectorXf& signs) {
    for (const auto& [entry, units] : hessian_.point_units)
      draw.segment(response_.entries[entry].start, units.size()).array() *= units;
    const std::span<float> entries(draw.data(), response_.floats());
    for (Index i = 0; i < std::ssize(entries); ++i) entries[i] = Response::with_sign(entries[i], signs[i]);
    file_->append(std::as_bytes(entries));
  }

  Hessian& hessian_;
  Response response_;
  std::shared_ptr<OpenFile> file_ = std::make_shared<OpenFile>();
  OpenFile basis_;
  std::vector<VectorXf> flat_;
};

}  // namespace

Response linear_response(Model& model, const Dataset& data, FitOptions options, const Fit& fit,
                         bool is_placed) {
  const InContext alone(context_with(&Context::has_ranks, false));
  report_progress({"computing the sds"});
  options = {.kl_weight = options.kl_weight, .device = DeviceChoice::Cpu};
  std::vector<bool> is_free;
  for (const Variable& variable : model.variables)
    is_free.push_back(!is_placed || variable.log_prior ||
                      (variable.guide == Guide::Point && Axes(variable.axes).has(sample_axis(model))));
  // A square that is multiplied out has lost the digits that a narrow ridge needs.
  Hessian hessian(model, data, options, fit.posterior, is_free, guide_entries(model) > most_exact);
  Responder draws(hessian);
  try {
    if (hessian.size() > most_exact) {
      draws.draw(static_cast<double>(fit.steps));
    } else if (hessian.size() > 0) {
      draws.solve_exactly();
    }
  } catch (const NotFinite&) {
    notify(
        "warning: this fit's curvature is not finite, so its sds are those of its guides, which are too "
        "small");
    draws.give_up();
  }
  return draws.finish();
}

}  // namespace famc

#pragma once
// The negative Hessian of a finished fit's objective, as an operator on the host's vectors.

#include <Eigen/Core>

#include "runtime/engine/objective/curvature.hpp"
#include "runtime/engine/summaries/response.hpp"

namespace famc {

/// Vectors are in the units of `Curvature`.
///
/// Free factors can be turned into each other at next to no cost, which would swamp every sd of theirs. So
/// their orientation is held, by a penalty that leaves whatever does not depend on it as it is.
class Hessian {
 public:
  Hessian(Model& model, const Dataset& data, const FitOptions& options, const Posterior& posterior,
          const std::vector<bool>& is_free, bool may_expand_squares);

  Eigen::VectorXf operator()(const Eigen::VectorXf& vector);

  Eigen::Index size() const { return size_; }
  /// Of one product, in multiply-adds.
  double cost() const;

  std::vector<Response::Entry> entries;
  /// By the index in `entries`, the units of each point estimate.
  std::map<std::size_t, Eigen::ArrayXf> point_units;

 private:
  /// Scores, with a column for each factor.
  struct Orientation {
    Eigen::Array<Eigen::Index, Eigen::Dynamic, Eigen::Dynamic> places;  ///< in a vector
    Eigen::MatrixXf scores;
    Eigen::ArrayXXf units;
    Eigen::MatrixXf mixing;     ///< empty unless their guide is joint
    Eigen::ArrayXXf stiffness;  ///< against mixing one factor into another
    bool is_point = false;      ///< it is then free to stretch and shear as well
  };

  void hold_orientation(std::size_t entry, Axis factor, const GuideValues& guide);
  static void add_penalty(const Orientation& held, const Eigen::VectorXf& vector, Eigen::VectorXf& product);

  Curvature curvature_;
  Objective objective_;
  std::vector<const Curvature::Entry*> parts_;  ///< for each of the entries
  Eigen::Index size_ = 0;
  std::vector<Orientation> orientations_;
};

}  // namespace famc

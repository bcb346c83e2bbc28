#pragma once

#include <map>
#include <vector>

#include "runtime/engine/device/programs.hpp"
#include "runtime/engine/summaries/response.hpp"
#include "runtime/engine/summaries/summarise.hpp"

namespace famc {

/// Posterior summaries as outputs of programs.
class SummaryFormulas {
 public:
  /// `data` replaces the model's data leaves.
  SummaryFormulas(const Model& model, const std::map<Node, Node>& data, const std::vector<Request>& requests);

  /// Runs the program for some of `sampled` as often as the work allows, if that is done `repeats` times
  /// over.
  void average(Device& device, const Executable& program, const Outputs& outputs, double repeats = 1) const;

  /// Gives a leaf's entries in one of the response's draws.
  using Read = std::function<std::vector<float>(Node leaf, const Response&, std::int64_t draw,
                                                const Response::Entry&)>;
  using Write = std::function<void(Node leaf, const std::vector<float>& entries)>;
  /// Runs the program for some of `responding` at each of the response's draws.
  void respond(Device& device, const Executable& program, const Outputs& outputs, const Read& read,
               const Write& write) const;
  bool follows_a_draw(Node node) const;

  Axes axes_of(std::size_t request) const { return results_[request].moment->axes; }
  /// One request's summary, from the entries of the outputs' targets.
  std::vector<float> finish(std::size_t request,
                            const std::function<std::vector<float>(Node)>& entries_of) const;

  Guides guides;
  Outputs exact;
  Outputs sampled;     ///< running averages
  Outputs responding;  ///< running sums

 private:
  struct Result {
    Statistic statistic;
    Node moment;      ///< under the guides
    Node correction;  ///< of that variance, if there is a response
    Node flatness;    ///< the same sum over the flat draws, if there are any
  };
  /// The leaves for one of the response's entries.
  struct Direction {
    const Response* source;
    Response::Entry entry;
    Node draw;
    Node signs;
  };

  void add_moment(Node value, const std::vector<Axis>& axes, Result& result);
  void add_directions(const Model& model, const Response* response);
  void add_correction(const Model& model, Node value, const std::vector<Axis>& axes, Result& result);

  Node share_;
  Node flat_share_;
  std::vector<Result> results_;
  std::vector<const Response*> responses_;  ///< which the requests keep alive
  std::vector<Direction> directions_;
};

}  // namespace famc

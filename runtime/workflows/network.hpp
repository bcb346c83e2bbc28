#pragma once
// The procedure of PMF-GRN, for any model with its names. Settings are chosen on genes whose known edges are
// hidden, and the winner is fitted again with the whole prior.

#include "runtime/results/analysis/baselines.hpp"
#include "runtime/workflows/inferred_network.hpp"
#include "runtime/workflows/search.hpp"

namespace famc {

/// What ends the last fit.
enum class StopAt : std::uint8_t { Validation, Likelihood, Convergence };

struct NetworkOptions {
  StopAt stop = StopAt::Validation;
  bool cross_validate = false;  ///< repeat it all without each fifth of the genes
  bool controls = false;        ///< also fit a shuffled, an absent and a noisy prior
  std::int64_t top = 100000;    ///< the length of the edge list
  std::string gold;             ///< a network to score against, which steers nothing
  std::string groups;           ///< PATH[:COLUMN]: groups of genes, such as operons, that are hidden whole
};

/// One score of one expression data set.
struct NetworkTest {
  std::string data;
  std::string name;
  Outcome outcome;
  std::vector<NetworkScore> baselines;  ///< on the same cells, in the order of `baseline_names`; or none
};

struct NetworkStudy {
  InferredNetwork network;   ///< the consensus, if there are several data sets
  std::vector<Result> fits;  ///< of each data set, unless they were saved in a folder
  std::vector<NetworkTest> search;
  std::vector<NetworkTest> evaluation;
  std::vector<NetworkTest> calibration;

  std::map<std::string, Table> tables() const;
  /// The evaluation for a terminal: a row for each test, and one for its mean over TFs.
  Table overview() const;
};

/// What `network` writes in its folder. The first are those of the fits, one for each input called
/// `expression`.
std::vector<std::string> network_files(const Inputs& inputs);

/// It is cancelled and resumed as `compare` is.
NetworkStudy network(const std::vector<Candidate>& candidates, const Inputs& inputs,
                     const NetworkOptions& options = {}, const Context& context = {},
                     const OutputFolder* folder = nullptr);

struct GoldScore : NetworkScore {
  std::int64_t cells_without_score = 0;
};

/// Of the ranked edges in one file against those in another. `prior` may be empty; see `score_edges` for
/// `overlap`.
GoldScore score(const std::string& scores, const std::string& gold, const std::string& prior, bool overlap,
                const Context& context = {});

}  // namespace famc

#pragma once
// The `obs` and `var` of a fit's inputs. They may be large, so they stay in their files: an input's while the
// fit runs, and then the fit's own.

#include "runtime/results/store/columns.hpp"
#include "runtime/results/store/saved_fit.hpp"

namespace famc {

struct Frame {
  std::string input;  ///< empty for the `obs` that the modalities of an h5mu share
  Axis axis = no_axis;
  std::string file;
  std::string group;
};

/// Of the observed inputs that came from an h5ad or h5mu.
std::vector<Frame> frames_of(const Result& result);

/// Each has a row for each label of the frame's axis. What cannot be read is left out, with a warning.
void for_each_column(const Result& result, const Frame& frame, const std::function<void(Column)>& visit);

/// Copies them into the root of a saved fit.
void write_frames(const Hdf5Output& root, const Result& result);

}  // namespace famc

#pragma once
// The one place that weighs work against the memory that is left. Its answers decide where data are kept and
// how much of them is taken at a time, and so may change rounding, but nothing else.

#include "runtime/system/platform.hpp"

namespace famc {

/// Each kind of work, by how many times its input it holds at once.
enum class Work : std::uint8_t {
  Hold = 1,
  Summarise = 4,  ///< the input and its results, each also in the kernels' layout
  Fit = 3,        ///< data that are held, and their two layouts for the kernels
  Decompose = 4,  ///< transformed and centred copies
  Pass = 16,      ///< one run of rows of many
  Block = 32,     ///< as read and as laid out, with its successor and its temporaries
};

/// What the machine, the job and the context's budget leave.
MemoryLimit available_memory(const std::filesystem::path& root = "/");
/// The most bytes of input that the work can take.
double room_for(Work work);
/// A UserError unless there is room. `what` begins it, as in "this fit".
void require_room(Work work, double bytes, const std::string& what, const std::string& remedy = "");

/// As in "1.5 GB".
std::string format_bytes(double bytes);

}  // namespace famc

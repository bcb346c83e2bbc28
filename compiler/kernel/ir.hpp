#pragma once

// The kernel IR: structured loops over explicit vectors. Everything about tiles, densities and gradients
// is decided before it, so a printer only translates one instruction at a time.

#include <cstdint>
#include <string>
#include <vector>

#include "compiler/graph/axes.hpp"

namespace famc::kernel {

/// What lowering needs to know of a processor. A worker runs one stream of vector instructions: it is a
/// thread on a CPU, and half a warp on a GPU.
struct Target {
  int lanes = 16;                  ///< floats in a vector: 4, 8 or 16
  int registers = 32;              ///< vector registers
  int workers = 1;                 ///< that share a task: 1, or a power of two that is a multiple of `lanes`
  std::int64_t widest_tile = 256;  ///< along the lane axis
  std::int64_t tile_rows = 24;  ///< a multiple of 24, so that every side of a register block but 5 divides it
  /// Each task brings a copy of the partial sums, so there are not many.
  std::int64_t most_tasks = 64;
  std::int64_t wanted_tasks =
      64;  ///< where the lane axis gives fewer, large work is split along its rows too
  std::int64_t shared_floats = 0;  ///< of memory on the chip that the workers of a task can use as scratch
};

enum class Type : std::uint8_t {
  None,
  Index,  ///< one 64-bit integer
  Float,  ///< a vector of float32
  Int,    ///< a vector of 32-bit integers
  Mask,   ///< a vector of truth values
};

enum class Code : std::uint8_t {
  Constant,  ///< `immediate`; for a Float, its bits
  Task,      ///< which of the kernel's tasks this is
  Worker,    ///< which of the task's workers this is
  Lanes,     ///< 0, 1, 2, ...
  Splat,     ///< the low bits of an Index, in every lane

  Add,
  Sub,
  Mul,
  Div,
  Min,  ///< of Index values
  Fma,
  Sqrt,
  And,
  Or,
  Xor,
  ShiftLeft,
  ShiftRight,  ///< keeps the sign
  MulHigh,     ///< the high half of an unsigned product
  Less,
  LessEqual,
  Equal,
  NotEqual,
  Select,
  Reinterpret,
  ToFloat,

  // The first operand is an offset into `buffer`, in elements.
  Load,       ///< a vector, or one Index of 64 bits
  LoadShort,  ///< one Index of 32 bits
  LoadWhole,  ///< one float that holds a whole number, as an Index
  Broadcast,  ///< one float, in every lane
  Gather,     ///< offset, Int offsets, Mask; zero where the mask is not set
  Store,      ///< offset, vector
  StoreFirst,
  Scatter,  ///< offset, Int offsets, Mask, vector
  AddSums,  ///< offset, then up to registers / 8 vectors: adds the sum of each one's lanes to consecutive
            ///< floats
  Prefetch,

  // Only where a task has several workers. The lanes of such a worker do not keep in step by themselves.
  Barrier,  ///< waits for all of the task's workers, and then sees what they have stored
  Fence,    ///< the same, for the lanes of this worker

  Variable,
  Get,
  Set,
  Loop,  ///< from the first operand while below the second, in steps of `immediate`; its value is the counter
  If,    ///< the first Index is less than the second
  End,
};

/// The memory that is a task's own. It holds nothing from one task to the next.
inline constexpr int scratch_buffer = -1;

struct Instruction {
  Code code = Code::Constant;
  Type type = Type::None;
  std::vector<int> operands;  ///< the ids of earlier instructions
  std::int64_t immediate = 0;
  int buffer = scratch_buffer;
  int id = 0;

  auto operator<=>(const Instruction&) const = default;
};

/// Tasks are independent: they may run in any order, on any number of threads, with the same result.
struct Kernel {
  std::string purpose;
  std::int64_t tasks = 1;
  std::int64_t scratch_floats = 0;
  int workers = 1;
  bool scratch_is_on_chip = false;
  double repeats = 1;  ///< about how often its busiest instructions are run, in all its tasks together
  double cost = 0;     ///< in multiply-adds
  int id_count = 0;
  std::vector<Instruction> body;
};

/// The entries of the `Controls` buffer, which are 64-bit integers.
enum class Control : std::uint8_t {
  Seed,
  Draw,
  FirstRow,  ///< where a block starts on its whole axis: a multiple of `draw_group`
  Count,
};

/// Draws are made in groups that span this many positions.
inline constexpr std::int64_t draw_group = 64;

struct Buffer {
  enum class Kind : std::uint8_t {
    Tensor,     ///< in the layout of `layout_of`
    Temporary,  ///< `floats` of them, zero at first
    Controls,
    // A sparse tensor, row by row within each block of `block` columns. The non-zeros of row r in block b
    // start at offsets[b * rows + r]. Columns and values are followed by a vector's worth of zeros.
    Offsets,
    Columns,
    Values,
  };
  Kind kind = Kind::Temporary;
  int tensor = -1;
  std::int64_t floats = 0;
  Axis row = no_axis;
  std::int64_t block = 0;

  bool operator==(const Buffer&) const = default;
};

/// Kernels that run in order.
struct Program {
  int lanes = 16;
  /// No offset or position is larger, nor is any other Index that is not made from a control.
  std::int64_t largest_index = 0;
  double runs = 1;  ///< about how often it will be run, which decides how much compiling it repays
  std::vector<Buffer> buffers;
  std::vector<Kernel> kernels;
};

std::string print(const Program& program);

/// Throws an InternalError unless every operand is in scope and of the right type.
void verify(const Program& program);

}  // namespace famc::kernel

#pragma once

// The kernel IR: structured loops over explicit vectors. Everything about tiles, densities and gradients
// is decided before it, so a printer only translates one instruction at a time.

#include <cstdint>
#include <string>
#include <vector>

#include "compiler/graph/axes.hpp"

namespace famc::kernel {

/// What lowering needs to know of a processor.
struct Target {
  int lanes = 16;      ///< floats in a vector: 4, 8 or 16
  int registers = 32;  ///< vector registers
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
  Broadcast,  ///< one float, in every lane
  Gather,     ///< offset, Int offsets, Mask; zero where the mask is not set
  Store,      ///< offset, vector
  StoreFirst,
  Scatter,  ///< offset, Int offsets, Mask, vector
  AddSums,  ///< offset, then up to four vectors: adds the sum of each one's lanes to consecutive floats
  Prefetch,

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
};

/// Tasks are independent: they may run in any order, on any number of threads, with the same result.
struct Kernel {
  std::string purpose;
  std::int64_t tasks = 1;
  std::int64_t scratch_floats = 0;
  int id_count = 0;
  std::vector<Instruction> body;
};

/// The entries of the `Controls` buffer, which are 64-bit integers.
enum class Control : std::uint8_t { Seed, Draw, Count };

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
  std::vector<Buffer> buffers;
  std::vector<Kernel> kernels;
};

std::string print(const Program& program);

/// Throws an InternalError unless every operand is in scope and of the right type.
void verify(const Program& program);

}  // namespace famc::kernel

#include "compiler/emit/cuda.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <set>

#include "compiler/error.hpp"

namespace famc {
namespace {

using kernel::Buffer;
using kernel::Code;
using kernel::Instruction;
using kernel::Type;

constexpr std::string_view prelude = R"(extern __shared__ float on_chip[];

__device__ __forceinline__ unsigned worker_mask() { return 0xFFFFu << (threadIdx.x & 16); }

// Adds the sum over the lanes of each value to one of `to`. N is their number, rounded up to a power of two.
// In each round a lane hands over half of the sums that it holds, so N sums take about N shuffles, not 4 N.
template <int N, class... Values>
__device__ __forceinline__ void add_sums(float* to, Values... values) {
  float sums[N] = {values...};
  const int lane = threadIdx.x % 16;
#pragma unroll
  for (int round = 0; round < 4; ++round) {
    const int partner = 8 >> round, half = N >> (round + 1);
    if (half == 0) sums[0] += __shfl_xor_sync(worker_mask(), sums[0], partner);
#pragma unroll
    for (int i = 0; i < half; ++i) {
      const float low = sums[i], high = sums[i + half];
      const bool upper = lane & partner;
      sums[i] = (upper ? high : low) + __shfl_xor_sync(worker_mask(), upper ? low : high, partner);
    }
  }
  const int entry = lane / (16 / N);
  if (lane % (16 / N) == 0 && entry < int(sizeof...(values))) to[entry] += sums[0];
}
)";

/// Below this, offsets are 32-bit, which takes half the registers and instructions.
constexpr std::int64_t narrow_limit = std::int64_t{1} << 30U;

bool is_store(Code code) { return code >= Code::Store && code <= Code::AddSums; }

class CudaPrinter {
 public:
  CudaPrinter(const kernel::Program& program, const kernel::Kernel& kernel)
      : program_(program), kernel_(kernel), names_(kernel.id_count), types_(kernel.id_count) {}

  std::string print(const std::string& name) {
    // Unless it is told that one block to a multiprocessor will do, the assembler spills to fit two.
    text_ = fmt::format(
        "\n// {} tasks\nextern \"C\" __global__ void __launch_bounds__({}, 1) {}({}float* off_chip) {{\n",
        kernel_.tasks, kernel_.workers * program_.lanes, name, parameters());
    line(kernel_.scratch_is_on_chip
             ? "float* const scratch = on_chip;"
             : fmt::format("float* const scratch = off_chip + blockIdx.x * {}LL;", kernel_.scratch_floats));
    line("const int lane = threadIdx.x % 16;");
    for (std::size_t i = 0; i < kernel_.body.size(); ++i) {
      if (kernel_.body[i].code == Code::Loop) line(fmt::format("#pragma unroll {}", unrolling(i)));
      print(kernel_.body[i]);
    }
    return text_ + "}\n";
  }

 private:
  void line(const std::string& code) { text_ += fmt::format("{:{}}{}\n", "", 2 * depth_, code); }
  bool is_narrow() const { return program_.largest_index < narrow_limit; }
  const char* index_type() const { return is_narrow() ? "int" : "long long"; }

  /// A buffer that is written is not `__restrict__`, which would let its loads move across a barrier.
  std::string parameters() const {
    std::string text;
    for (const int buffer : buffers_of(kernel_)) {
      const Buffer::Kind kind = program_.buffers[buffer].kind;
      const bool is_long = kind == Buffer::Kind::Controls || kind == Buffer::Kind::Offsets;
      const char* type = is_long ? "long long" : kind == Buffer::Kind::Columns ? "int" : "float";
      const bool is_written = std::ranges::any_of(kernel_.body, [&](const Instruction& next) {
        return next.buffer == buffer && is_store(next.code);
      });
      text += is_written ? fmt::format("\n    {}* b{}, ", type, buffer)
                         : fmt::format("\n    const {}* __restrict__ b{}, ", type, buffer);
    }
    return text;
  }

  /// A short innermost loop waits for memory unless the loads of several turns are under way together.
  int unrolling(std::size_t loop) const {
    int length = 0;
    for (std::size_t i = loop + 1; kernel_.body[i].code != Code::End; ++i) {
      const Code code = kernel_.body[i].code;
      if (code == Code::Loop || code == Code::If) return 1;
      length += code == Code::Get || code == Code::Set ? 0 : 1;
    }
    return length <= 4 ? 16 : length <= 32 ? 4 : length <= 96 ? 2 : 1;
  }

  std::string constant(const Instruction& instruction) const {
    const std::int64_t value = instruction.immediate;
    if (instruction.type == Type::Int) return fmt::format("{}u", value);
    if (instruction.type == Type::Index)
      return fmt::format("{}{}", value, is_narrow() && std::abs(value) < narrow_limit ? "" : "LL");
    const auto number = std::bit_cast<float>(static_cast<std::uint32_t>(value));
    return std::isfinite(number) ? fmt::format("{:.8e}f", number)
                                 : fmt::format("__uint_as_float({}u)", value);
  }

  void print(const Instruction& instruction) {
    std::string& name = names_[instruction.id];
    types_[instruction.id] = instruction.type;
    name = instruction.code == Code::Constant ? constant(instruction) : fmt::format("v{}", instruction.id);
    if (instruction.code == Code::Constant) return;
    std::vector<std::string> x;
    x.reserve(instruction.operands.size());
    for (const int operand : instruction.operands) x.push_back(names_[operand]);
    if (instruction.code == Code::End) --depth_;
    if (instruction.type == Type::None || instruction.code == Code::Loop ||
        instruction.code == Code::Variable) {
      line(statement(instruction, x));
    } else {
      line(fmt::format("const auto {} = {};", name, expression(instruction, x)));
    }
    if (instruction.code == Code::Loop || instruction.code == Code::If) ++depth_;
  }

  static std::string base_of(const Instruction& instruction) {
    return instruction.buffer == kernel::scratch_buffer ? "scratch" : fmt::format("b{}", instruction.buffer);
  }

  std::string expression(const Instruction& instruction, const std::vector<std::string>& x) const {
    const auto infix = [&](const char* sign) { return fmt::format("{} {} {}", x[0], sign, x[1]); };
    const auto call = [&](const char* function) {
      return fmt::format("{}({})", function, fmt::join(x, ", "));
    };
    // An Int is unsigned, so that its arithmetic wraps, but it is compared as signed.
    const auto compare = [&](const char* sign) {
      return types_[instruction.operands[0]] == Type::Int
                 ? fmt::format("int({}) {} int({})", x[0], sign, x[1])
                 : infix(sign);
    };
    switch (instruction.code) {
      case Code::Task: return fmt::format("({})blockIdx.x", index_type());
      case Code::Worker: return fmt::format("({})(threadIdx.x / 16)", index_type());
      case Code::Lanes: return "unsigned(lane)";
      case Code::Splat: return call("unsigned");
      case Code::Add: return infix("+");
      case Code::Sub: return infix("-");
      case Code::Mul: return infix("*");
      case Code::Div: return infix("/");
      case Code::Min: return fmt::format("{0} < {1} ? {0} : {1}", x[0], x[1]);
      case Code::Fma: return call("fmaf");
      case Code::Sqrt: return call("sqrtf");
      case Code::And: return infix("&");
      case Code::Or: return infix("|");
      case Code::Xor: return infix("^");
      case Code::ShiftLeft: return infix("<<");
      case Code::ShiftRight:
        return instruction.type == Type::Int ? fmt::format("unsigned(int({}) >> {})", x[0], x[1])
                                             : infix(">>");
      case Code::MulHigh: return call("__umulhi");
      case Code::Less: return compare("<");
      case Code::LessEqual: return compare("<=");
      case Code::Equal: return compare("==");
      case Code::NotEqual: return compare("!=");
      case Code::Select: return fmt::format("{} ? {} : {}", x[0], x[1], x[2]);
      case Code::Reinterpret:
        return call(instruction.type == Type::Int ? "__float_as_uint" : "__uint_as_float");
      case Code::ToFloat: return fmt::format("float(int({}))", x[0]);
      case Code::Get: return x[0];
      default: return load(instruction, x);
    }
  }

  std::string load(const Instruction& instruction, const std::vector<std::string>& x) const {
    const std::string base = base_of(instruction);
    if (instruction.code == Code::Gather)
      return fmt::format("{} ? {}[{} + int({})] : 0.0f", x[2], base, x[0], x[1]);
    if (instruction.code == Code::Broadcast) return fmt::format("{}[{}]", base, x[0]);
    require(instruction.code >= Code::Load && instruction.code <= Code::LoadWhole,
            "an instruction has no CUDA form");
    if (instruction.type == Type::Float) return fmt::format("{}[{} + lane]", base, x[0]);
    if (instruction.type == Type::Int) return fmt::format("unsigned({}[{} + lane])", base, x[0]);
    // A control keeps its 64 bits, and C++ widens whatever is made from it.
    const bool is_control = program_.buffers[instruction.buffer].kind == Buffer::Kind::Controls;
    return fmt::format("({}){}[{}]", is_control ? "long long" : index_type(), base, x[0]);
  }

  std::string statement(const Instruction& instruction, const std::vector<std::string>& x) const {
    const std::string base = base_of(instruction);
    const std::string& name = names_[instruction.id];
    switch (instruction.code) {
      case Code::Store: return fmt::format("{}[{} + lane] = {};", base, x[0], x[1]);
      case Code::StoreFirst: return fmt::format("if (lane == 0) {}[{}] = {};", base, x[0], x[1]);
      case Code::Scatter: return fmt::format("if ({}) {}[{} + int({})] = {};", x[2], base, x[0], x[1], x[3]);
      case Code::AddSums:
        return fmt::format("add_sums<{}>({} + {});", std::bit_ceil(x.size() - 1), base, fmt::join(x, ", "));
      case Code::Prefetch: return "";
      case Code::Barrier: return "__syncthreads();";
      case Code::Fence: return "__syncwarp(worker_mask());";
      case Code::Variable:
        return fmt::format("{} {};",
                           instruction.type == Type::Float   ? "float"
                           : instruction.type == Type::Index ? "long long"
                                                             : "unsigned",
                           name);
      case Code::Set: return fmt::format("{} = {};", x[0], x[1]);
      case Code::Loop:
        return fmt::format("for ({0} {1} = {2}; {1} < {3}; {1} += {4}) {{", index_type(), name, x[0], x[1],
                           instruction.immediate);
      case Code::If: return fmt::format("if ({} < {}) {{", x[0], x[1]);
      case Code::End: return "}";
      default: throw InternalError("an instruction has no CUDA form");
    }
  }

  const kernel::Program& program_;
  const kernel::Kernel& kernel_;
  std::vector<std::string> names_;
  std::vector<Type> types_;
  std::string text_;
  int depth_ = 1;
};

}  // namespace

kernel::Target cuda_target(std::int64_t shared_bytes) {
  // 512 threads may have 128 registers each, of which a block of results takes up to 48.
  return {.lanes = 16,
          .registers = 64,
          .workers = 32,
          .widest_tile = 64,
          .tile_rows = 96,
          .most_tasks = 512,
          .wanted_tasks = 264,  // two for each of an H100's multiprocessors
          .shared_floats = shared_bytes / 4};
}

std::string_view cuda_prelude() { return prelude; }

std::vector<int> buffers_of(const kernel::Kernel& kernel) {
  std::set<int> buffers;
  for (const Instruction& instruction : kernel.body) buffers.insert(instruction.buffer);
  buffers.erase(kernel::scratch_buffer);
  return {buffers.begin(), buffers.end()};
}

std::string emit_cuda(const kernel::Program& program, const kernel::Kernel& kernel, const std::string& name) {
  require(program.lanes == 16, "a program for CUDA has 16 lanes");
  return CudaPrinter(program, kernel).print(name);
}

std::string print_cuda(const kernel::Program& program) {
  std::string text(prelude);
  for (std::size_t i = 0; i < program.kernels.size(); ++i)
    text += emit_cuda(program, program.kernels[i], "kernel" + std::to_string(i));
  return text;
}

}  // namespace famc

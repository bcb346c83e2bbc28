#include "compiler/kernel/ir.hpp"

#include <fmt/format.h>

#include <array>
#include <bit>

#include "compiler/error.hpp"

namespace famc::kernel {
namespace {

constexpr std::array code_names{
    "constant",    "task",     "worker",     "lanes",      "splat",     "add",       "sub",    "mul",
    "div",         "min",      "fma",        "sqrt",       "and",       "or",        "xor",    "shift_left",
    "shift_right", "mul_high", "less",       "less_equal", "equal",     "not_equal", "select", "reinterpret",
    "to_float",    "load",     "load_short", "load_whole", "broadcast", "gather",    "store",  "store_first",
    "scatter",     "add_sums", "prefetch",   "barrier",    "fence",     "variable",  "get",    "set",
    "loop",        "if",       "end"};
static_assert(code_names.size() == static_cast<std::size_t>(Code::End) + 1);
constexpr std::array type_names{"", "index", "float", "int", "mask"};

bool touches_memory(Code code) { return code >= Code::Load && code <= Code::Prefetch; }
bool opens_scope(Code code) { return code == Code::Loop || code == Code::If; }

std::string print(const Instruction& instruction) {
  std::string text = code_names[static_cast<std::size_t>(instruction.code)];
  if (instruction.type != Type::None) {
    text = fmt::format("%{}: {} = {}", instruction.id, type_names[static_cast<std::size_t>(instruction.type)],
                       text);
  }
  if (touches_memory(instruction.code)) {
    text += instruction.buffer == scratch_buffer ? " scratch" : fmt::format(" buffer{}", instruction.buffer);
  }
  for (const int operand : instruction.operands) text += fmt::format(" %{}", operand);
  if (instruction.code == Code::Loop) text += fmt::format(" by {}", instruction.immediate);
  if (instruction.code != Code::Constant) return text;
  if (instruction.type != Type::Float) return fmt::format("{} {}", text, instruction.immediate);
  return fmt::format("{} {}", text, std::bit_cast<float>(static_cast<std::uint32_t>(instruction.immediate)));
}

bool is_well_typed(const Instruction& instruction, const std::vector<Type>& operands) {
  const auto all = [&](Type type) {
    return std::ranges::all_of(operands, [&](Type other) { return other == type; });
  };
  if (touches_memory(instruction.code)) return !operands.empty() && operands[0] == Type::Index;
  if (opens_scope(instruction.code)) return operands.size() == 2 && all(Type::Index);
  if (instruction.code >= Code::Add && instruction.code <= Code::MulHigh) return all(instruction.type);
  if (instruction.code >= Code::Less && instruction.code <= Code::NotEqual) return all(operands[0]);
  if (instruction.code == Code::Select)
    return operands == std::vector{Type::Mask, instruction.type, instruction.type};
  return true;
}

void verify(const Kernel& kernel, std::size_t buffers) {
  std::vector<Type> types(kernel.id_count, Type::None);
  std::vector<std::vector<int>> scopes(1);
  for (const Instruction& instruction : kernel.body) {
    std::vector<Type> operands;
    for (const int operand : instruction.operands) {
      require(types[operand] != Type::None, "a kernel uses a value that is out of scope");
      operands.push_back(types[operand]);
    }
    require(is_well_typed(instruction, operands), "a kernel's instruction has operands of the wrong type");
    require(instruction.buffer < static_cast<int>(buffers), "a kernel uses a buffer that does not exist");
    if (opens_scope(instruction.code)) scopes.emplace_back();
    if (instruction.code == Code::End) {
      for (const int id : scopes.back()) types[id] = Type::None;
      scopes.pop_back();
      require(!scopes.empty(), "a kernel ends a scope that it did not open");
    }
    types[instruction.id] = instruction.type;
    scopes.back().push_back(instruction.id);
  }
  require(scopes.size() == 1, "a kernel leaves a scope open");
}

}  // namespace

std::string print(const Program& program) {
  std::string text;
  for (const Kernel& kernel : program.kernels) {
    text += fmt::format("kernel {}: {} tasks, {} floats of scratch\n", kernel.purpose, kernel.tasks,
                        kernel.scratch_floats);
    int depth = 1;
    for (const Instruction& instruction : kernel.body) {
      if (instruction.code == Code::End) --depth;
      text += fmt::format("{:{}}{}\n", "", 2 * depth, print(instruction));
      if (opens_scope(instruction.code)) ++depth;
    }
  }
  return text;
}

void verify(const Program& program) {
  for (const Kernel& kernel : program.kernels) verify(kernel, program.buffers.size());
}

}  // namespace famc::kernel

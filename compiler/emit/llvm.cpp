#include "compiler/emit/llvm.hpp"

#include <llvm/IR/Dominators.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>
#include <llvm/Support/raw_ostream.h>
#include <llvm/Transforms/Utils/PromoteMemToReg.h>

#include <bit>
#include <map>
#include <numeric>

#include "compiler/error.hpp"

namespace famc {
namespace {

using kernel::Code;
using kernel::Instruction;
using kernel::Type;

class LlvmPrinter {
 public:
  LlvmPrinter(int lanes, const std::string& name, llvm::Module& module)
      : lanes_(lanes), ir_(module.getContext()) {
    auto* type =
        llvm::FunctionType::get(ir_.getVoidTy(), {ir_.getPtrTy(), ir_.getPtrTy(), ir_.getInt64Ty()}, false);
    function_ = llvm::Function::Create(type, llvm::Function::ExternalLinkage, name, module);
    function_->addFnAttr(llvm::Attribute::NoUnwind);
    function_->addFnAttr("min-legal-vector-width", std::to_string(32 * lanes));
    ir_.SetInsertPoint(new_block());
    // Fusing a product with a sum only removes a rounding. Nothing else is relaxed.
    llvm::FastMathFlags flags;
    flags.setAllowContract();
    ir_.setFastMathFlags(flags);
  }

  void print(const kernel::Kernel& kernel) {
    values_.resize(kernel.id_count);
    std::vector<llvm::AllocaInst*> variables;
    for (const Instruction& instruction : kernel.body) {
      if (instruction.code == Code::Variable)
        values_[instruction.id] = variables.emplace_back(ir_.CreateAlloca(type_of(instruction.type)));
    }
    for (const Instruction& instruction : kernel.body) values_[instruction.id] = print(instruction);
    ir_.CreateRetVoid();
    llvm::DominatorTree dominators(*function_);
    llvm::PromoteMemToReg(variables, dominators);
  }

 private:
  struct Scope {
    llvm::BasicBlock* exit;
    llvm::PHINode* counter = nullptr;
    llvm::Value* end = nullptr;
    std::int64_t step = 0;
  };

  llvm::BasicBlock* new_block() { return llvm::BasicBlock::Create(ir_.getContext(), "", function_); }
  llvm::Type* vector_of(llvm::Type* element) const { return llvm::FixedVectorType::get(element, lanes_); }

  llvm::Type* type_of(Type type) {
    if (type == Type::Index) return ir_.getInt64Ty();
    return vector_of(type == Type::Float ? ir_.getFloatTy()
                     : type == Type::Int ? ir_.getInt32Ty()
                                         : ir_.getInt1Ty());
  }

  llvm::Value* print(const Instruction& instruction) {
    std::vector<llvm::Value*> x;
    x.reserve(instruction.operands.size());
    for (const int operand : instruction.operands) x.push_back(values_[operand]);
    if (instruction.code >= Code::Variable) return print_control(instruction, x);
    if (instruction.code >= Code::Load) return print_memory(instruction, x);
    const bool real = !x.empty() && x[0]->getType()->isFPOrFPVectorTy();
    switch (instruction.code) {
      case Code::Constant:
        if (instruction.type != Type::Float)
          return llvm::ConstantInt::get(type_of(instruction.type), instruction.immediate);
        return llvm::ConstantFP::get(type_of(Type::Float),
                                     std::bit_cast<float>(static_cast<std::uint32_t>(instruction.immediate)));
      case Code::Task: return function_->getArg(2);
      case Code::Lanes: return ir_.CreateStepVector(type_of(Type::Int));
      case Code::Splat: return ir_.CreateVectorSplat(lanes_, ir_.CreateTrunc(x[0], ir_.getInt32Ty()));
      case Code::Add: return real ? ir_.CreateFAdd(x[0], x[1]) : ir_.CreateAdd(x[0], x[1]);
      case Code::Sub: return real ? ir_.CreateFSub(x[0], x[1]) : ir_.CreateSub(x[0], x[1]);
      case Code::Mul: return real ? ir_.CreateFMul(x[0], x[1]) : ir_.CreateMul(x[0], x[1]);
      case Code::Div: return real ? ir_.CreateFDiv(x[0], x[1]) : ir_.CreateUDiv(x[0], x[1]);
      case Code::Min: return ir_.CreateBinaryIntrinsic(llvm::Intrinsic::smin, x[0], x[1]);
      case Code::Fma: return ir_.CreateIntrinsic(llvm::Intrinsic::fmuladd, {x[0]->getType()}, x);
      case Code::Sqrt: return ir_.CreateUnaryIntrinsic(llvm::Intrinsic::sqrt, x[0]);
      case Code::And: return ir_.CreateAnd(x[0], x[1]);
      case Code::Or: return ir_.CreateOr(x[0], x[1]);
      case Code::Xor: return ir_.CreateXor(x[0], x[1]);
      case Code::ShiftLeft: return ir_.CreateShl(x[0], x[1]);
      case Code::ShiftRight: return ir_.CreateAShr(x[0], x[1]);
      case Code::MulHigh: return multiply_high(x[0], x[1]);
      case Code::Less: return real ? ir_.CreateFCmpOLT(x[0], x[1]) : ir_.CreateICmpSLT(x[0], x[1]);
      case Code::LessEqual: return real ? ir_.CreateFCmpOLE(x[0], x[1]) : ir_.CreateICmpSLE(x[0], x[1]);
      case Code::Equal: return real ? ir_.CreateFCmpOEQ(x[0], x[1]) : ir_.CreateICmpEQ(x[0], x[1]);
      case Code::NotEqual: return real ? ir_.CreateFCmpUNE(x[0], x[1]) : ir_.CreateICmpNE(x[0], x[1]);
      case Code::Select: return ir_.CreateSelect(x[0], x[1], x[2]);
      case Code::Reinterpret: return ir_.CreateBitCast(x[0], type_of(instruction.type));
      case Code::ToFloat: return ir_.CreateSIToFP(x[0], type_of(Type::Float));
      default: throw InternalError("an instruction has no LLVM form");
    }
  }

  /// Even and odd lanes separately, which is how processors multiply 32 bits into 64.
  llvm::Value* multiply_high(llvm::Value* a, llvm::Value* b) {
    auto* wide = llvm::FixedVectorType::get(ir_.getInt64Ty(), lanes_ / 2);
    const auto products = [&](int shift) {
      const auto half = [&](llvm::Value* x) {
        return ir_.CreateAnd(ir_.CreateLShr(ir_.CreateBitCast(x, wide), shift), 0xFFFFFFFF);
      };
      return ir_.CreateBitCast(ir_.CreateMul(half(a), half(b)), type_of(Type::Int));
    };
    std::vector<int> order(lanes_);
    for (int lane = 0; lane < lanes_; ++lane) order[lane] = lane % 2 == 0 ? lane + 1 : lanes_ + lane;
    return ir_.CreateShuffleVector(products(0), products(32), order);
  }

  /// Loaded just before the innermost loop, so that the pointers of other loops hold no registers in it.
  llvm::Value* base_of(int buffer) {
    if (buffer == kernel::scratch_buffer) return function_->getArg(1);
    const auto loop = std::find_if(scopes_.rbegin(), scopes_.rend(),
                                   [](const Scope& scope) { return scope.counter != nullptr; });
    llvm::IRBuilder<> at(ir_.GetInsertBlock());
    if (loop != scopes_.rend()) at.SetInsertPoint(loop->counter->getIncomingBlock(0)->getTerminator());
    llvm::Value*& base = bases_[{at.GetInsertBlock(), buffer}];
    if (base == nullptr)
      base = at.CreateLoad(at.getPtrTy(), at.CreateConstGEP1_64(at.getPtrTy(), function_->getArg(0), buffer));
    return base;
  }

  llvm::Value* print_memory(const Instruction& instruction, const std::vector<llvm::Value*>& x) {
    const llvm::Align align(4);
    const bool is_long = instruction.code == Code::Load && instruction.type == Type::Index;
    llvm::Value* address =
        ir_.CreateGEP(is_long ? ir_.getInt64Ty() : ir_.getFloatTy(), base_of(instruction.buffer), x[0]);
    const auto scattered = [&] { return ir_.CreateGEP(ir_.getFloatTy(), address, x[1]); };
    switch (instruction.code) {
      case Code::Load: return ir_.CreateAlignedLoad(type_of(instruction.type), address, align);
      case Code::LoadShort:
        return ir_.CreateZExt(ir_.CreateLoad(ir_.getInt32Ty(), address), ir_.getInt64Ty());
      case Code::LoadWhole:
        return ir_.CreateFPToSI(ir_.CreateLoad(ir_.getFloatTy(), address), ir_.getInt64Ty());
      case Code::Broadcast: return ir_.CreateVectorSplat(lanes_, ir_.CreateLoad(ir_.getFloatTy(), address));
      case Code::Gather:
        return ir_.CreateMaskedGather(type_of(Type::Float), scattered(), align, x[2],
                                      llvm::Constant::getNullValue(type_of(Type::Float)));
      case Code::Store: return ir_.CreateAlignedStore(x[1], address, align);
      case Code::StoreFirst:
        return ir_.CreateStore(ir_.CreateExtractElement(x[1], std::uint64_t{0}), address);
      case Code::Scatter: return ir_.CreateMaskedScatter(x[3], scattered(), align, x[2]);
      case Code::AddSums: {
        llvm::Value* sums = lane_sums({x.begin() + 1, x.end()});
        return ir_.CreateAlignedStore(
            ir_.CreateFAdd(ir_.CreateAlignedLoad(sums->getType(), address, align), sums), address, align);
      }
      default:
        return ir_.CreateIntrinsic(llvm::Intrinsic::prefetch, {ir_.getPtrTy()},
                                   {address, ir_.getInt32(0), ir_.getInt32(3), ir_.getInt32(1)});
    }
  }

  /// One entry for each of up to four vectors. They are interleaved while they are added, as in a transpose.
  llvm::Value* lane_sums(const std::vector<llvm::Value*>& vectors) {
    const auto fold = [&](llvm::Value* a, llvm::Value* b, std::array<int, 4> picks) {
      std::vector<int> low(lanes_);
      std::vector<int> high(lanes_);
      for (int lane = 0; lane < lanes_; ++lane) {
        low[lane] = lane / 4 * 4 + picks[lane % 4];
        high[lane] = low[lane] + 2;
      }
      return ir_.CreateFAdd(ir_.CreateShuffleVector(a, b, low), ir_.CreateShuffleVector(a, b, high));
    };
    const auto pair = [&](std::size_t first) {
      return fold(vectors[first], vectors[std::min(first + 1, vectors.size() - 1)],
                  {0, lanes_, 1, lanes_ + 1});
    };
    llvm::Value* first = pair(0);
    llvm::Value* total = fold(first, vectors.size() > 2 ? pair(2) : first, {0, 1, lanes_, lanes_ + 1});
    const auto part = [&](int begin, int count) {
      std::vector<int> order(count);
      std::iota(order.begin(), order.end(), begin);
      return ir_.CreateShuffleVector(total, order);
    };
    for (int width = lanes_ / 2; width >= 4; width /= 2)
      total = ir_.CreateFAdd(part(0, width), part(width, width));
    return part(0, static_cast<int>(vectors.size()));
  }

  llvm::Value* print_control(const Instruction& instruction, const std::vector<llvm::Value*>& x) {
    switch (instruction.code) {
      case Code::Variable: return values_[instruction.id];
      case Code::Get: return ir_.CreateLoad(type_of(instruction.type), x[0]);
      case Code::Set: return ir_.CreateStore(x[1], x[0]);
      case Code::End: close_scope(); return nullptr;
      default: break;
    }
    llvm::BasicBlock* before = ir_.GetInsertBlock();
    llvm::BasicBlock* body = new_block();
    Scope& scope = scopes_.emplace_back(new_block());
    ir_.CreateCondBr(ir_.CreateICmpSLT(x[0], x[1]), body, scope.exit);
    ir_.SetInsertPoint(body);
    if (instruction.code == Code::If) return nullptr;
    scope = {scope.exit, ir_.CreatePHI(ir_.getInt64Ty(), 2), x[1], instruction.immediate};
    scope.counter->addIncoming(x[0], before);
    return scope.counter;
  }

  void close_scope() {
    const Scope scope = scopes_.back();
    scopes_.pop_back();
    if (scope.counter == nullptr) {
      ir_.CreateBr(scope.exit);
    } else {
      llvm::Value* next = ir_.CreateNSWAdd(scope.counter, ir_.getInt64(scope.step));
      scope.counter->addIncoming(next, ir_.GetInsertBlock());
      ir_.CreateCondBr(ir_.CreateICmpSLT(next, scope.end), scope.counter->getParent(), scope.exit);
    }
    scope.exit->moveAfter(ir_.GetInsertBlock());
    ir_.SetInsertPoint(scope.exit);
  }

  int lanes_;
  llvm::IRBuilder<> ir_;
  llvm::Function* function_;
  std::vector<llvm::Value*> values_;
  std::vector<Scope> scopes_;
  std::map<std::pair<llvm::BasicBlock*, int>, llvm::Value*> bases_;
};

}  // namespace

void emit_llvm(const kernel::Kernel& kernel, int lanes, const std::string& name, llvm::Module& module) {
  LlvmPrinter(lanes, name, module).print(kernel);
}

std::string print_llvm(const kernel::Program& program) {
  llvm::LLVMContext context;
  llvm::Module module("famc", context);
  for (std::size_t i = 0; i < program.kernels.size(); ++i)
    emit_llvm(program.kernels[i], program.lanes, "kernel" + std::to_string(i), module);
  std::string text;
  llvm::raw_string_ostream(text) << module;
  return text;
}

}  // namespace famc

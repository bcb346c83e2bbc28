#include "runtime/system/team.hpp"

#include <fmt/format.h>
#include <mpi.h>
#include <omp.h>

#include <cstdlib>
#include <filesystem>
#include <mutex>
#include <utility>

#include "compiler/error.hpp"
#include "runtime/system/platform.hpp"

namespace famc::team {
namespace {

/// MPI counts in 32 bits.
constexpr std::size_t longest_message = std::size_t{1} << 30U;
constexpr int dismissal = -1;

struct State {
  void* library = nullptr;
  int rank = 0;
  int size = 1;
  std::vector<std::function<Bytes(const Bytes&)>> services;
  std::mutex asking;
};

State& state() {
  static State one;
  return one;
}

bool is_set(const char* variable) { return std::getenv(variable) != nullptr; }

int count_in(const char* variable) {
  const char* text = std::getenv(variable);
  return text == nullptr ? 1 : static_cast<int>(std::strtol(text, nullptr, 10));
}

template <class Pointer>
Pointer symbol(const char* name) {
  void* address = find_symbol(state().library, name);
  if (address == nullptr) throw UserError(fmt::format("this MPI is not Open MPI: it has no {}", name));
  return reinterpret_cast<Pointer>(address);
}

// A call that fails ends the job, with MPI's own message.
#define FAMC_MPI(name, ...) symbol<decltype(&(name))>(#name)(__VA_ARGS__)

MPI_Comm world() { return symbol<MPI_Comm>("ompi_mpi_comm_world"); }
MPI_Datatype byte_type() { return symbol<MPI_Datatype>("ompi_mpi_byte"); }

/// Moves the length and then the bytes, each through `move(start, count)`, whichever way that goes.
template <class Move>
void transfer(Bytes& bytes, Move move) {
  std::size_t length = bytes.size();
  move(&length, sizeof(length));
  bytes.resize(length);
  for (std::size_t first = 0; first < length; first += longest_message)
    move(&bytes[first], static_cast<int>(std::min(longest_message, length - first)));
}

}  // namespace

int take_cores() {
  // OpenMP's own places were laid out within the binding, before `main` began.
  if (is_set("OMPI_COMM_WORLD_SIZE") && omp_get_proc_bind() == omp_proc_bind_false &&
      omp_get_num_procs() < usable_cores() / on_this_machine()) {
    undo_binding();
    if (!is_set("OMP_NUM_THREADS")) return omp_get_num_procs();
  }
  return omp_get_max_threads();
}

void refuse_other_launchers() {
  // mpirun starts its daemons with srun, and in the shell of `srun --pty` only the first task is alive.
  if (is_set("OMPI_COMM_WORLD_SIZE")) return;
  for (const auto& [variable, launcher] :
       {std::pair{"SLURM_STEP_NUM_TASKS", "srun"}, std::pair{"PMI_SIZE", "another MPI's launcher"}}) {
    if (count_in(variable) <= 1 || (launcher == std::string_view("srun") && is_set("SLURM_PTY_PORT")))
      continue;
    throw UserError(fmt::format("{} has started {} copies of famc, and each would do all the work", launcher,
                                count_in(variable)),
                    fmt::format("start one task with many cores, or start ranks with Open MPI's mpirun\n"
                                "  if each copy has a command of its own, put 'env -u {}' before famc",
                                variable));
  }
}

void join() {
  if (count_in("OMPI_COMM_WORLD_SIZE") <= 1) return;
  State& team = state();
  // mpirun says where its own libraries are.
  const char* folder = std::getenv("OMPI_LIBDIR_LOC");
  const std::filesystem::path library =
      std::filesystem::path(folder == nullptr ? "" : folder) / "libmpi.so.40";
  std::string failure;
  team.library = load_library(library, failure, true);
  if (team.library == nullptr) throw UserError("Open MPI could not be loaded" + failure);
  int provided = 0;
  FAMC_MPI(MPI_Init_thread, nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided);
  FAMC_MPI(MPI_Comm_rank, world(), &team.rank);
  FAMC_MPI(MPI_Comm_size, world(), &team.size);
}

void leave() {
  if (state().size > 1) FAMC_MPI(MPI_Finalize);
}

int rank() { return context().has_ranks ? state().rank : 0; }
int size() { return context().has_ranks ? state().size : 1; }
int on_this_machine() { return count_in("OMPI_COMM_WORLD_LOCAL_SIZE"); }

void sum(std::span<double> values) {
  for (std::size_t first = 0; size() > 1 && first < values.size(); first += longest_message) {
    FAMC_MPI(MPI_Allreduce, MPI_IN_PLACE, &values[first],
             static_cast<int>(std::min(longest_message, values.size() - first)),
             symbol<MPI_Datatype>("ompi_mpi_double"), symbol<MPI_Op>("ompi_mpi_op_sum"), world());
  }
}

bool any(bool holds) {
  double count = holds ? 1 : 0;
  sum({&count, 1});
  return count > 0;
}

Bytes broadcast(Bytes bytes) {
  if (size() > 1)
    transfer(bytes,
             [](void* start, int count) { FAMC_MPI(MPI_Bcast, start, count, byte_type(), 0, world()); });
  return bytes;
}

void send(int to, std::span<const std::byte> bytes) {
  Bytes copy(bytes.begin(), bytes.end());
  transfer(copy,
           [&](void* start, int count) { FAMC_MPI(MPI_Send, start, count, byte_type(), to, 0, world()); });
}

Bytes receive(int from) {
  Bytes bytes;
  transfer(bytes, [&](void* start, int count) {
    FAMC_MPI(MPI_Recv, start, count, byte_type(), from, 0, world(), MPI_STATUS_IGNORE);
  });
  return bytes;
}

std::vector<Bytes> gather(Bytes bytes) {
  std::vector<Bytes> all;
  if (!leads()) {
    send(0, bytes);
    return all;
  }
  all.push_back(std::move(bytes));
  for (int from = 1; from < size(); ++from) all.push_back(receive(from));
  return all;
}

void lead(const std::function<void()>& work) {
  if (leads()) {
    {
      const Alone alone;
      work();
    }
    for (int to = 1; to < size(); ++to) send(to, to_bytes(std::vector{dismissal}));
    return;
  }
  for (int service = 0; (service = from_bytes<int>(receive(0))[0]) != dismissal;)
    send(0, state().services.at(service)(receive(0)));
}

int offer(std::function<Bytes(const Bytes&)> answer) {
  state().services.push_back(std::move(answer));
  return static_cast<int>(state().services.size()) - 1;
}

Bytes ask(int rank, int service, const Bytes& question) {
  require(state().rank == 0 && size() == 1, "only the leader asks, and only while the others wait");
  if (rank == 0) return state().services.at(service)(question);
  const std::scoped_lock lock(state().asking);
  send(rank, to_bytes(std::vector{service}));
  send(rank, question);
  return receive(rank);
}

}  // namespace famc::team

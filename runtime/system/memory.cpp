#include "runtime/system/memory.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "runtime/system/context.hpp"
#include "runtime/system/team.hpp"

namespace famc {

MemoryLimit available_memory(const std::filesystem::path& root) {
  std::vector<MemoryLimit> limits = memory_limits(team::on_this_machine(), root);
  limits.push_back({std::numeric_limits<std::int64_t>::max(), "nothing"});
  if (const auto budget = context().memory)
    limits.push_back({*budget + context().held_by_others - resident_bytes(), option("memory")});
  const MemoryLimit least = std::ranges::min(limits, {}, &MemoryLimit::bytes);
  return {std::max<std::int64_t>(least.bytes, 0), least.source};
}

double room_for(Work work) { return static_cast<double>(available_memory().bytes) / static_cast<int>(work); }

void require_room(Work work, double bytes, const std::string& what, const std::string& remedy) {
  if (bytes <= room_for(work)) return;
  const MemoryLimit limit = available_memory();
  throw UserError(
      fmt::format("{} would take about {} of memory, and {} leaves {}", what,
                  format_bytes(bytes * static_cast<int>(work)), limit.source, format_bytes(limit.bytes)),
      remedy);
}

std::string format_bytes(double bytes) {
  if (bytes >= 1e9) return fmt::format("{:.1f} GB", bytes / 1e9);
  if (bytes >= 1e6) return fmt::format("{:.0f} MB", bytes / 1e6);
  return fmt::format("{:.0f} kB", bytes / 1e3);
}

}  // namespace famc

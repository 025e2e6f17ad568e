#include "step/memory_map.h"

namespace trainer {

MemoryMap::MemoryMap(const Job& job) : layout_(job.model.variables()) {
  if (job.objective) tail_count_ += static_cast<std::int64_t>(job.objective->total_count());
}

}  // namespace trainer

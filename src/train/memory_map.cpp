#include "train/memory_map.h"

#include "train/totals.h"

namespace trainer {

MemoryMap::MemoryMap(const Job& job) : layout_(job.model.variables()) {
  if (job.objective) tail_count_ += std::ssize(Totals::zero(job.model, *job.objective).values);
}

}  // namespace trainer

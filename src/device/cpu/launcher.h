#pragma once

#include <vector>

#include "kernels/launcher.h"

namespace trainer {

/// Runs the project's kernels on OpenMP threads, with the widest vectors that the processor has.
class CpuLauncher : public kernels::Launcher {
 public:
  explicit CpuLauncher(int threads);

  void map(kernels::Extent extent, const kernels::MapKernel& kernel) override;
  void sum(kernels::Extent extent, const kernels::SumKernel& kernel) override;
  void copy_all(const std::vector<kernels::Copy>& copies) override;
  void scatter(const kernels::ScatterRows& rows) override;

  std::size_t scratch_bytes() const { return partial_sums_.size() * sizeof(double); }

 private:
  int threads_for(kernels::Extent extent) const;

  int threads_;
  std::vector<double> partial_sums_;
};

}  // namespace trainer

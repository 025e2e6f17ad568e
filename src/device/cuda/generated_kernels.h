#pragma once

#include <memory>
#include <vector>

#include "device/device.h"
#include "graph/fused_group.h"

namespace trainer {

class CudaDevice;

/// A GPU's fused groups. The planner prepares many that never run, so a group gets its kernel only
/// when a program has asked for it, and then together with all the others that wait.
class GeneratedKernels {
 public:
  GeneratedKernels(CudaDevice& device, int capability) : device_(device), capability_(capability) {}

  std::shared_ptr<Routine> prepare(const FusedGroup& group);
  /// Throws a RunError if one of those that wait cannot be compiled or loaded.
  void build();

 private:
  class Kernel;
  class GroupRoutine;

  CudaDevice& device_;
  int capability_;
  std::vector<std::shared_ptr<GroupRoutine>> routines_;
  std::vector<Kernel*> waiting_;
};

}  // namespace trainer

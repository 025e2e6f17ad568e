#pragma once

#include <memory>
#include <vector>

#include "device/collective.h"
#include "device/device.h"
#include "device/timeline.h"
#include "graph/fusion.h"
#include "plan/memory_plan.h"

namespace trainer {

bool calls_library(const Operation& operation);

/// Null where no library serves the node.
std::shared_ptr<Routine> routine_for(const Graph& graph, const Node& node, Device& device);

/// What may be fused for the device, which must outlive the result.
FusionTarget fusion_target(Device& device);

/// A graph compiled for a device: its library routines are made and its memory is planned.
class Program {
 public:
  Program(Graph graph, Device& device);
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;
  ~Program();

  const Graph& graph() const { return graph_; }
  const MemoryPlan& plan() const { return plan_; }

  /// The most that it has under way at once on each channel; zero where it does not use one.
  std::size_t bucket_bytes() const { return bucket_bytes_; }
  std::size_t statistics_bytes() const { return statistics_bytes_; }

  /// Of the last `run`.
  const Workload& workload() const { return workload_; }

  /// Queues every operation on the compute stream. `memory` holds at least `plan().bytes`.
  void run(const PerRegion<std::byte*>& memory, const Channels& channels,
           Timeline* timeline = nullptr);

 private:
  struct Instruction;
  void follow_collectives();
  void execute(Instruction& instruction, std::byte* workspace, const Channels& channels);
  static Workload workload_of(const Instruction& instruction, std::int64_t kernels);

  Graph graph_;
  Device& device_;
  MemoryPlan plan_;
  std::vector<Instruction> instructions_;  ///< One for each node.
  const Node* last_sums_ = nullptr;        ///< An all-reduce that no instruction waits for.
  Workload workload_;
  std::size_t bucket_bytes_ = 0;
  std::size_t statistics_bytes_ = 0;
};

}  // namespace trainer

#pragma once

#include "device/cuda/cudnn_graph.h"
#include "graph/operations/neural/attention.h"

namespace trainer {

/// One pass of cuDNN's fused attention.
class CudnnAttention {
 public:
  /// On a card that is there, it compiles the kernel, which takes a second or two.
  CudnnAttention(const CudnnCard& card, const Attention& problem, bool must_repeat);

  /// Why cuDNN cannot serve it, as a note for the user. Empty if it can.
  const std::string& notice() const { return notice_; }
  std::size_t workspace_bytes() const { return workspace_bytes_; }
  void run(const AttentionRoles<void*>& tensors, std::byte* workspace) const;

 private:
  Attention whole_, part_;  ///< One call takes the part.
  std::string notice_;
  std::optional<CudnnGraph> graph_;
  std::size_t sums_bytes_ = 0;  ///< At the start of the workspace, before the engine's own.
  std::size_t workspace_bytes_ = 0;
};

}  // namespace trainer

#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "device/codegen/tiling.h"

namespace trainer {

/// A CUDA kernel for one fused group, with its types and shapes as constants. Its parameters are
/// pointers to the group's inputs, to its outputs and to the workspace.
struct KernelSource {
  std::string name;
  std::string text;  ///< It includes `kPreludeName`, and nothing else.
  Tiling tiling;
  std::vector<std::size_t> alignments;  ///< What each input and output needs.
};

inline constexpr std::size_t kWidestAccess = 16;

KernelSource write_kernel(const FusedGroup& group, std::size_t access_bytes = kWidestAccess);
std::size_t kernel_workspace_bytes(const FusedGroup& group, std::size_t access_bytes);

inline constexpr const char* kPreludeName = "prelude.h";
/// kernels/cuda/fused.h and all that it includes, as one text.
const char* kernel_prelude();

}  // namespace trainer

#pragma once

// The list of all kernels, and the ways to start one. Each back end instantiates its loop or
// its CUDA kernel for every entry, so a kernel that is listed here runs on both.

#include <type_traits>
#include <variant>
#include <vector>

#include "kernels/batch_norm.h"
#include "kernels/bincount.h"
#include "kernels/boxes.h"
#include "kernels/copy.h"
#include "kernels/dropout.h"
#include "kernels/elementwise.h"
#include "kernels/epilogue.h"
#include "kernels/gather.h"
#include "kernels/loss.h"
#include "kernels/optimizer.h"
#include "kernels/penalty.h"
#include "kernels/pooling.h"
#include "kernels/reduction.h"
#include "kernels/resize.h"
#include "kernels/roi_align.h"
#include "kernels/selection.h"
#include "kernels/sequence.h"
#include "kernels/softmax.h"
#include "kernels/step.h"
#include "kernels/strided.h"

namespace trainer::kernels {

/// Kernels with `run`. Positions are independent of each other.
using MapKernel =
    std::variant<ApplyEpilogue, ApplyScalarOp, AveragePool, AveragePoolGradient, AverageWeights,
                 BeginUpdate, ClipNorm, Commit, Constants, CopyStrided, CountStretches, Dropout,
                 Fill, GatherRows, Iota, LossGradient, LossSeed, MarkLines, MarkOverlaps, MaxPool,
                 MaxPoolGradient, MaxPoolScatter, MeanAndVariance, MergeRuns, Noise, PairSteps,
                 PenaltyGradient, PostRequests, Rearrange, ReduceChunks, Resize, ResizeGradient,
                 RoiAlign, RoiAlignGradient, Softmax, SoftmaxGradient, SumSteps, SuppressNonMaxima,
                 Update>;

/// Kernels with `terms`, which are summed down each column in a fixed order, and `finish`, which
/// is then called once for each column, even where there are no rows.
using SumKernel = std::variant<AccuracySum, ColumnSums, LossSum, Moments, PenaltySums, SquareSums>;

class Launcher {
 public:
  virtual ~Launcher() = default;
  virtual void map(Extent extent, const MapKernel& kernel) = 0;
  virtual void sum(Extent extent, const SumKernel& kernel) = 0;
  /// No copy may write what another reads or writes.
  virtual void copy_all(const std::vector<Copy>& copies) = 0;
  virtual void scatter(const ScatterRows& rows) = 0;

  /// The back end counts each kernel that it starts.
  std::int64_t launches = 0;
};

template <class Kernel>
inline constexpr bool kIsRowKernel = std::is_base_of_v<RowKernel, Kernel>;
template <class Kernel>
inline constexpr bool kIsTeamKernel = std::is_base_of_v<TeamKernel, Kernel>;
template <class Kernel>
inline constexpr bool kIsBlockKernel = std::is_base_of_v<BlockKernel, Kernel>;

template <int N, class Kernel>
TRAINER_INLINE void run_at(const Kernel& kernel, Position at) {
  if constexpr (kIsRowKernel<Kernel>) {
    kernel.run(at.row);
  } else {
    kernel.template run<N>(at);
  }
}

}  // namespace trainer::kernels

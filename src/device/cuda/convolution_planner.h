#pragma once

// Decides how cuDNN runs each convolution: in which layout, by which engine, and whether with its
// epilogue. The card need not be there.

#include <functional>
#include <memory>
#include <tuple>

#include "device/cuda/cudnn_convolution.h"
#include "device/device.h"

namespace trainer {

struct ConvolutionPlan {
  /// Offsets in the workspace, which starts with the engine's own.
  struct Workspace {
    /// Of the copies that cuDNN works on, where its arrays are not ours.
    std::size_t x = 0, w = 0, y = 0;
    std::size_t zero_bias = 0;
    std::size_t bytes = 0;
  };

  CudnnConvolution::Arrays ours;
  /// It has its engine. If it lacks the epilogue, a kernel of ours applies that.
  CudnnConvolution ready;
  bool is_repeatable = true;

  /// What should take its place, once cuDNN has compiled an engine for it.
  std::optional<CudnnConvolution> to_compile;

  Workspace workspace() const;
};

class ConvolutionPlanner {
 public:
  using Notify = std::function<void(const std::string& notice)>;

  ConvolutionPlanner(CudnnCard card, const DeviceOptions& options, Notify notify);
  ConvolutionPlanner(const ConvolutionPlanner&) = delete;
  ConvolutionPlanner& operator=(const ConvolutionPlanner&) = delete;

  const CudnnCard& card() const { return card_; }

  /// Null where the epilogue is better left to a pass of its own. It compiles nothing.
  std::shared_ptr<const ConvolutionPlan> plan(const Convolution& convolution,
                                              const Epilogue& epilogue);
  /// Takes a second or two where there is something to compile. The workspace stays as it is.
  void compile(ConvolutionPlan& plan) const;

 private:
  using Plan = std::shared_ptr<const ConvolutionPlan>;
  enum class Layout { as_it_is, evenly_padded, channels_first };
  struct Demands {
    std::size_t workspace_limit;
    bool repeatable;
    CudnnEngine::Notes needed_notes;
  };

  Plan make(const Convolution& p, const Epilogue& epilogue);
  Plan make_plain(const Convolution& p);
  Plan try_plain(const Convolution& p, Layout layout, Demands demands);
  Plan try_fused(const Convolution& p, Epilogue epilogue);
  std::vector<Layout> layouts_for(const Convolution& p) const;
  std::size_t workspace_limit(const Convolution& p) const;
  static Demands demands_to_replace(const ConvolutionPlan& plain, std::size_t workspace_limit);
  bool has_generic_engine(Convolution p, const Window& window, const Epilogue& epilogue,
                          Demands demands);
  bool adopt_precompiled(CudnnConvolution& graph, cudnnBackendHeurMode_t mode,
                         const Demands& demands) const;
  std::vector<CudnnEngine> acceptable(CudnnConvolution& graph, cudnnBackendHeurMode_t mode,
                                      const Demands& demands) const;
  void announce(const ConvolutionPlan& plan, Layout layout) const;

  CudnnCard card_;
  DeviceOptions options_;
  Notify notify_;
  std::string objection_;
  std::vector<std::tuple<Convolution, Epilogue, Plan>> plans_;
  std::vector<std::tuple<Convolution, Epilogue, bool>> generic_engines_;
};

}  // namespace trainer

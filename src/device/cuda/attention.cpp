#include "device/cuda/cuda_device.h"
#include "device/cuda/cudnn_attention.h"
#include "graph/operands.h"

namespace trainer {
namespace {

class FusedAttention : public Routine {
 public:
  FusedAttention(const Attention& problem, CudnnAttention cudnn)
      : problem_(problem), cudnn_(std::move(cudnn)) {}

  std::size_t workspace_bytes() const override { return cudnn_.workspace_bytes(); }
  void run(const Operands& io, std::byte* workspace) override {
    cudnn_.run(roles_of(problem_, io), workspace);
  }

 private:
  Attention problem_;
  CudnnAttention cudnn_;
};

}  // namespace

std::unique_ptr<Routine> make_routine(CudaDevice& device, const Attention& attention) {
  CudnnAttention cudnn(device.convolution_planner().card(), attention, !device.options().tune);
  if (cudnn.notice().empty()) return std::make_unique<FusedAttention>(attention, std::move(cudnn));
  device.add_notice(cudnn.notice());
  return nullptr;
}

}  // namespace trainer

#include "graph/operations/step/repack.h"

#include <algorithm>

#include "device/cuda/cuda_device.h"
#include "graph/operands.h"
#include "kernels/cuda/repack.h"

namespace trainer {
namespace {

class RepackRoutine : public Routine {
 public:
  RepackRoutine(CudaDevice& device, Repack repack) : device_(device), repack_(std::move(repack)) {}

  std::size_t workspace_bytes() const override { return 0; }

  void run(const Operands& io, std::byte* /*workspace*/) override {
    using enum kernels::RepackMode;
    const int last_round = std::ranges::max(repack_.moves, {}, &Repack::Move::round).round;
    for (int round = 0; round <= last_round; ++round) {
      const auto mode = !repack_.unpacks ? pack : (round == 0 ? unpack : unpack_and_add);
      const std::vector<kernels::RepackedArray> arrays = arrays_of(io, round);
      for (int first = 0; first < std::ssize(arrays); first += kernels::kMostRepackedArrays) {
        const int count = std::min<int>(std::ssize(arrays) - first, kernels::kMostRepackedArrays);
        ++device_.launcher().launches;
        check(kernels::launch_repack(device_.stream(Stream::compute), mode, &arrays[first], count),
              "starting a kernel");
      }
    }
  }

 private:
  std::vector<kernels::RepackedArray> arrays_of(const Operands& io, int round) const {
    std::vector<kernels::RepackedArray> arrays;
    for (std::size_t i = 0; i < repack_.moves.size(); ++i) {
      const Repack::Move& move = repack_.moves[i];
      const kernels::Values from = io.in(i);
      const kernels::Values to = io.out(move.output);
      // What earlier micro-batches have left is in its place already.
      const bool is_done = repack_.unpacks && from.data == to.data;
      if (move.round != round || is_done || io.in(i).count() == 0) continue;
      arrays.push_back({repack_.unpacks ? to : from, repack_.unpacks ? from : to, move.packing});
    }
    return arrays;
  }

  CudaDevice& device_;
  Repack repack_;
};

}  // namespace

std::unique_ptr<Routine> make_routine(CudaDevice& device, const Repack& repack) {
  return std::make_unique<RepackRoutine>(device, repack);
}

}  // namespace trainer

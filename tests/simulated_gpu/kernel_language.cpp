#include "simulated_gpu/kernel_language.h"

#include <bit>
#include <climits>
#include <vector>

#include "simulated_gpu/settings.h"
#include "simulated_gpu/streams.h"

namespace simulated_gpu {
namespace {

std::size_t volume(dim3 sizes) { return std::size_t{sizes.x} * sizes.y * sizes.z; }

uint3 place(dim3 sizes, std::size_t turn, bool reversed) {
  const auto index = static_cast<unsigned>(reversed ? volume(sizes) - 1 - turn : turn);
  return {index % sizes.x, index / sizes.x % sizes.y, index / sizes.x / sizes.y};
}

void run_grid(dim3 grid, dim3 block, const std::function<void()>& body) {
  const ThreadOrder order = settings().thread_order;
  const bool reversed = order == ThreadOrder::seeded ? one_in(2) : order == ThreadOrder::reverse;
  gridDim = grid;
  blockDim = block;
  std::vector<uint3> places(volume(block));
  for (std::size_t t = 0; t < places.size(); ++t) places[t] = place(block, t, false);
  const std::function enter = [&](unsigned thread) { threadIdx = places[thread]; };
  for (std::size_t turn = 0; turn < volume(grid); ++turn) {
    blockIdx = place(grid, turn, reversed);
    run_block(static_cast<unsigned>(volume(block)), reversed, enter, body);
  }
}

}  // namespace

unsigned first_lane_of_group(int width) {
  const auto lanes = static_cast<unsigned>(width);
  require(lanes <= kWarpLanes && std::has_single_bit(lanes), "a shuffle of an impossible width");
  return own_lane() / lanes * lanes;
}

cudaError_t launch_threads(dim3 grid, dim3 block, cudaStream_t stream, std::function<void()> body) {
  require(volume(grid) > 0 && volume(block) > 0, "an empty launch");
  require(volume(block) <= 1024 && block.z <= 64, "a block that is too large");
  require(grid.x <= INT_MAX && grid.y <= 65535 && grid.z <= 65535, "a grid that is too large");
  enqueue_arithmetic(stream,
                     [grid, block, each = std::move(body)] { run_grid(grid, block, each); });
  return cudaGetLastError();
}

}  // namespace simulated_gpu

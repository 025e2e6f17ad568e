// Fits Keras's weights to cuDNN's weight space, which is filled anew in the workspace for each
// call. There each gate has a matrix of its own, the transpose of its columns in Keras's.

#include <fmt/format.h>

#include <bit>
#include <utility>

#include "device/cuda/cuda_device.h"
#include "device/cuda/cudnn_recurrent.h"

namespace trainer {
namespace {

using Pass = Recurrent::Pass;
using Arrays = RecurrentOperands::Arrays;

/// One gate's columns of a Keras matrix, and their place in the weight space. A bias is one row.
struct Piece {
  void* Arrays::*weight;
  int rows, width, first_column;
  std::size_t offset;
};

std::vector<Piece> list_pieces(const Recurrent& p, const CudnnRecurrent& cudnn) {
  const std::vector<CudnnRecurrent::GatePlace> places = cudnn.gate_places();
  const auto gates = static_cast<int>(p.gates());
  const auto units = static_cast<int>(p.units);
  const int width = gates * units;
  std::vector<Piece> pieces;
  for (int gate = 0; gate < gates; ++gate) {
    // Keras's GRU has z, r, h, and cuDNN's has r, z, h.
    const int theirs = p.cell == Cell::gru && gate < 2 ? 1 - gate : gate;
    const auto& for_x = places[theirs];
    const auto& for_h = places[gates + theirs];
    const int column = gate * units;
    pieces.push_back({&Arrays::kernel, static_cast<int>(p.features), width, column, for_x.matrix});
    pieces.push_back({&Arrays::recurrent_kernel, units, width, column, for_h.matrix});
    pieces.push_back({&Arrays::bias, 1, width, column, for_x.bias});
    // The other cells have one bias for each gate, and cuDNN's second stays zero.
    if (p.cell == Cell::gru) {
      pieces.push_back({&Arrays::bias, 1, width, width + column, for_h.bias});
    }
  }
  return pieces;
}

class RecurrentRoutine : public Routine {
 public:
  RecurrentRoutine(CudaDevice& device, const Recurrent& p)
      : device_(device),
        problem_(p),
        cudnn_(device.cudnn(), p, device.options().precision),
        pieces_(list_pieces(p, cudnn_)),
        sizes_(cudnn_.sizes(p.pass != Pass::inference)),
        repeats_forward_(p.pass != Pass::inference && sizes_.reserve > p.reserve().bytes()) {
    if (repeats_forward_) {
      device.add_notice(fmt::format(
          "cuDNN on {} needs more memory than planned between the passes of some recurrent "
          "layers, so those run their forward pass twice, which is slower.",
          device.info().name));
      if (p.pass == Pass::training) sizes_ = cudnn_.sizes(false);
    }
    set_aside(sizes_.workspace);
    lengths_ = set_aside(p.batch * sizeof(std::int32_t));
    weights_ = set_aside(cudnn_.weight_bytes());
    if (p.pass != Pass::backward) return;
    weight_gradients_ = set_aside(cudnn_.weight_bytes());
    one_gate_ = set_aside(TensorSpec{{std::max(p.features, p.units), p.units}}.bytes());
    if (!repeats_forward_) return;
    own_reserve_ = set_aside(sizes_.reserve);
    own_y_ = set_aside(TensorSpec{{p.batch, p.steps, p.units}, p.type}.bytes());
  }

  std::size_t workspace_bytes() const override { return workspace_bytes_; }

  void run(const Operands& io, std::byte* workspace) override {
    RecurrentOperands ours(problem_, io);
    CudnnRecurrent::Spaces spaces{.lengths = write_lengths(workspace + lengths_),
                                  .weights = workspace + weights_,
                                  .weight_gradients = workspace + weight_gradients_,
                                  .workspace = workspace,
                                  .reserve = repeats_forward_ ? nullptr : ours.reserve,
                                  .sizes = sizes_};
    pack_weights(ours.values, workspace + weights_);
    if (problem_.pass != Pass::backward) return cudnn_.forward(ours.values, spaces);

    if (repeats_forward_) {
      spaces.reserve = workspace + own_reserve_;
      ours.values.y = workspace + own_y_;
      ours.values.last_h = ours.values.last_c = nullptr;
      cudnn_.forward(ours.values, spaces);
    }
    device_.clear(spaces.weight_gradients, cudnn_.weight_bytes());
    cudnn_.backward(ours.values, ours.gradients, spaces);
    unpack_gradients(workspace + weight_gradients_, ours.gradients, workspace + one_gate_);
  }

 private:
  std::size_t set_aside(std::size_t bytes) {
    return std::exchange(workspace_bytes_, workspace_bytes_ + aligned(bytes));
  }

  /// By a kernel, so that a captured step reads no host memory. Filling only moves bits.
  const std::int32_t* write_lengths(void* lengths) const {
    const auto steps = std::bit_cast<float>(static_cast<std::int32_t>(problem_.steps));
    device_.launcher().map({1, static_cast<int>(problem_.batch)}, kernels::Fill{{lengths}, steps});
    return static_cast<const std::int32_t*>(lengths);
  }

  /// `to` is dense, with the extent `shape`.
  void transpose(kernels::Values from, int from_width, kernels::Values to,
                 kernels::Extent shape) const {
    kernels::Rearrange kernel{.x = from, .y = to};
    kernel.axes[0] = {kernels::Divisor(shape.rows), shape.rows, 1};
    kernel.axes[1] = {kernels::Divisor(shape.columns), shape.columns, from_width};
    device_.launcher().map({shape.rows * shape.columns, 1}, kernel);
  }

  void pack_weights(const Arrays& from, std::byte* space) const {
    const auto units = static_cast<int>(problem_.units);
    device_.clear(space, cudnn_.weight_bytes());
    for (const Piece& piece : pieces_) {
      transpose({static_cast<float*>(from.*piece.weight) + piece.first_column}, piece.width,
                {space + piece.offset, problem_.type}, {units, piece.rows});
    }
  }

  void unpack_gradients(std::byte* space, const Arrays& to, void* one_gate) const {
    const auto units = static_cast<int>(problem_.units);
    for (const Piece& piece : pieces_) {
      transpose({space + piece.offset, problem_.type}, piece.rows, {one_gate}, {piece.rows, units});
      device_.launcher().copy_all(
          {kernels::copy_of_columns({piece.rows, units}, {{one_gate}, units},
                                    {{to.*piece.weight}, piece.width, piece.first_column})});
    }
  }

  CudaDevice& device_;
  Recurrent problem_;
  CudnnRecurrent cudnn_;
  std::vector<Piece> pieces_;
  CudnnRecurrent::Sizes sizes_;
  /// The planned reserve is too small, so backward makes its own.
  bool repeats_forward_;

  std::size_t workspace_bytes_ = 0;
  // Offsets into the workspace, which starts with cuDNN's.
  std::size_t lengths_ = 0;
  std::size_t weights_ = 0;
  std::size_t weight_gradients_ = 0;
  std::size_t one_gate_ = 0;
  std::size_t own_reserve_ = 0;
  std::size_t own_y_ = 0;
};

}  // namespace

std::unique_ptr<Routine> make_routine(CudaDevice& device, const Recurrent& recurrent) {
  return std::make_unique<RecurrentRoutine>(device, recurrent);
}

}  // namespace trainer

#include "simulated_gpu/cudnn_graph.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "simulated_gpu/cudnn_handle.h"

namespace simulated_gpu {
namespace {

/// A pass's attributes are numbered from its alpha on: beta, the window, and then its tensors.
Descriptor::Name alpha_of(Role written) {
  if (written == role_y) return CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA;
  return written == role_x ? CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA
                           : CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA;
}
enum AfterAlpha { beta_place = 1, window_place, w_place, x_place, y_place };

Descriptor::Name attribute_of(Role written, AfterAlpha place) {
  return static_cast<Descriptor::Name>(static_cast<int>(alpha_of(written)) + place);
}

Role written_by(const Descriptor& operation) {
  if (operation.type() == CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR) return role_y;
  if (operation.type() == CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR) {
    return role_x;
  }
  require(operation.type() == CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
          "a graph that does not start with a convolution, which is not modelled");
  return role_w;
}

GraphTensor tensor_of(const Descriptor& operation, Descriptor::Name name) {
  return GraphTensor(operation.part(name, CUDNN_BACKEND_TENSOR_DESCRIPTOR));
}

Convolution read_convolution(const Descriptor& window, const std::vector<GraphTensor>& tensors) {
  const auto axes = window.one<std::int64_t>(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64);
  require(axes == 2 || axes == 3, "a convolution that is not in two or three dimensions");
  require(window.one<cudnnDataType_t>(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE) ==
              CUDNN_DATA_FLOAT,
          "a compute type that is not modelled");
  Convolution c;
  for (const Role role : {role_x, role_w, role_y}) {
    require(tensors[role].rank == axes + 2, "a tensor of another rank than its convolution");
    c.layouts[role] = tensors[role].layout;
  }
  const auto read = [&](Descriptor::Name name, std::array<int, 3>& values) {
    const auto given = window.all<std::int64_t>(name, CUDNN_TYPE_INT64);
    require(std::ssize(given) == axes, "a window with too many or too few values");
    std::ranges::copy(given, values.begin());
  };
  read(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, c.padding);
  read(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, c.padding_after);
  read(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, c.strides);
  read(CUDNN_ATTR_CONVOLUTION_DILATIONS, c.dilations);
  c.flips = window.one<cudnnConvolutionMode_t>(CUDNN_ATTR_CONVOLUTION_CONV_MODE,
                                               CUDNN_TYPE_CONVOLUTION_MODE) == CUDNN_CONVOLUTION;
  c.check();
  return c;
}

std::vector<void*> operations_of(const Descriptor& graph) {
  auto all = graph.all<void*>(CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR);
  require(!all.empty(), "a graph without operations");
  return all;
}

std::vector<double> read_tensor(const GraphTensor& tensor, const CudnnGraph::Addresses& addresses,
                                Narrowing narrowing = Narrowing::none) {
  return read_factors(addresses.at(tensor.id), tensor.layout.count(), tensor.storage, narrowing);
}

}  // namespace

GraphTensor::GraphTensor(const Descriptor& tensor)
    : id(tensor.one<std::int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64)),
      storage(storage_of(
          tensor.one<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE))),
      alignment(tensor.one<std::int64_t>(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64)),
      is_virtual(tensor.one<char>(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN) != 0) {
  const auto sizes = tensor.all<std::int64_t>(CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64);
  const auto strides = tensor.all<std::int64_t>(CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64);
  rank = static_cast<int>(sizes.size());
  require(rank <= 5 && strides.size() == sizes.size(), "a tensor with too many sizes or strides");
  std::ranges::copy(sizes, layout.sizes.begin());
  std::ranges::copy(strides, layout.strides.begin());
}

CudnnGraph::CudnnGraph(const Descriptor& graph)
    : CudnnGraph(*static_cast<const Descriptor*>(operations_of(graph)[0]), operations_of(graph)) {}

CudnnGraph::CudnnGraph(const Descriptor& convolution, const std::vector<void*>& operations)
    : written_(written_by(convolution)),
      tensors_{tensor_of(convolution, attribute_of(written_, x_place)),
               tensor_of(convolution, attribute_of(written_, w_place)),
               tensor_of(convolution, attribute_of(written_, y_place))},
      convolution_(read_convolution(convolution.part(attribute_of(written_, window_place),
                                                     CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR),
                                    tensors_)),
      result_(tensors_[written_]) {
  require(convolution.one<float>(alpha_of(written_), CUDNN_TYPE_FLOAT) == 1 &&
              convolution.one<float>(attribute_of(written_, beta_place), CUDNN_TYPE_FLOAT) == 0,
          "an alpha or a beta that is not modelled");
  for (std::size_t i = 1; i < operations.size(); ++i) {
    add_step(Descriptor::finalized(operations[i], CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR));
  }
  require(!result_.is_virtual, "a graph that stores no result");
  for (const GraphTensor& factor : {tensors_[(written_ + 1) % 3], tensors_[(written_ + 2) % 3]}) {
    require(factor.storage == result_.storage && !factor.is_virtual,
            "a convolution whose tensors differ in type");
  }
}

void CudnnGraph::add_step(const Descriptor& operation) {
  const Descriptor& function = operation.part(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR,
                                              CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
  Step step{
      function.one<cudnnPointwiseMode_t>(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE)};
  const bool is_backward = step.mode == CUDNN_POINTWISE_RELU_BWD;
  const GraphTensor from = tensor_of(operation, is_backward ? CUDNN_ATTR_OPERATION_POINTWISE_DYDESC
                                                            : CUDNN_ATTR_OPERATION_POINTWISE_XDESC);
  const GraphTensor to = tensor_of(operation, is_backward ? CUDNN_ATTR_OPERATION_POINTWISE_DXDESC
                                                          : CUDNN_ATTR_OPERATION_POINTWISE_YDESC);
  if (is_backward) {
    step.operand = tensor_of(operation, CUDNN_ATTR_OPERATION_POINTWISE_XDESC);
  } else if (step.mode == CUDNN_POINTWISE_ADD) {
    step.operand = tensor_of(operation, CUDNN_ATTR_OPERATION_POINTWISE_BDESC);
  } else {
    require(step.mode == CUDNN_POINTWISE_RELU_FWD, "a pointwise operation that is not modelled");
  }
  require(from.id == result_.id && from.is_virtual && from.storage == Storage::f32,
          "a pointwise operation that does not go on from the last virtual result");
  require(to.id != from.id && to.layout == from.layout, "a pointwise result of another shape");
  require(!step.operand || step.operand->layout == to.layout || step.is_bias(to),
          "a pointwise operand that is neither of the result's shape nor a bias");
  steps_.push_back(step);
  result_ = to;
}

bool CudnnGraph::Step::is_bias(const GraphTensor& result) const {
  return mode == CUDNN_POINTWISE_ADD && operand->layout.strides[1] == 1 &&
         operand->layout.sizes == std::array{1, result.layout.sizes[1], 1, 1, 1};
}

bool CudnnGraph::is_precompiled() const {
  if (steps_.empty()) return true;
  const std::size_t adds = steps_.size() - (steps_.back().mode == CUDNN_POINTWISE_RELU_FWD ? 1 : 0);
  return written_ == role_y &&
         (adds == 1 || (adds == 2 && steps_[0].mode == CUDNN_POINTWISE_ADD)) &&
         steps_[adds - 1].is_bias(result_) && steps_[adds - 1].operand->storage == storage();
}

void CudnnGraph::check(const Addresses& addresses, const Range& workspace) const {
  std::set<std::int64_t> ids;
  const auto range_of = [&](const GraphTensor& tensor, const char* name) {
    require(ids.insert(tensor.id).second, "two tensors with one id");
    require(addresses.contains(tensor.id), "a variant pack that lacks a tensor");
    const Range range{name, addresses.at(tensor.id),
                      tensor.layout.count() * size_of(tensor.storage)};
    require_on_device(range, tensor.alignment);
    require_apart(workspace, {range});
    return range;
  };
  constexpr std::array kNames{"a convolution's x", "a convolution's w", "a convolution's y"};
  const Range result = range_of(result_, kNames[written_]);
  for (const Role role : {role_x, role_w, role_y}) {
    if (role != written_) require_apart(result, {range_of(tensors_[role], kNames[role])});
  }
  for (const Step& step : steps_) {
    if (step.operand) require_apart(result, {range_of(*step.operand, "a pointwise operand")});
  }
  require(ids.size() == addresses.size(), "a variant pack with a tensor that the graph lacks");
}

void CudnnGraph::execute(const Addresses& addresses, Narrowing narrowing,
                         bool is_repeatable) const {
  std::array<std::vector<double>, 3> arrays;
  for (const Role role : {role_x, role_w, role_y}) {
    if (role != written_) arrays[role] = read_tensor(tensors_[role], addresses, narrowing);
  }
  convolution_.compute(written_, arrays);
  std::vector<double>& values = arrays[written_];
  if (settings().faults.wrong_convolutions) values.back() += 1;
  for (double& sum : values) {
    // Atomic additions arrive in any order, which moves the last bit.
    if (!is_repeatable && one_in(2)) sum *= 1 + 0x1p-23;
    sum = static_cast<float>(sum);
  }

  const Layout& layout = result_.layout;
  for (const Step& step : steps_) {
    const std::vector<double> operand =
        step.operand ? read_tensor(*step.operand, addresses) : std::vector<double>{};
    const bool is_bias = step.is_bias(result_);
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (step.mode == CUDNN_POINTWISE_ADD) {
        values[i] = static_cast<float>(
            values[i] + operand[is_bias ? i / layout.strides[1] % layout.sizes[1] : i]);
      } else if (step.mode == CUDNN_POINTWISE_RELU_FWD) {
        values[i] = std::fmax(values[i], 0);  // Few engines keep a NaN.
      } else if (!(operand[i] > 0)) {
        values[i] = 0;
      }
    }
  }
  const double fault = has_epilogue() && settings().faults.wrong_epilogues ? 1 : 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    write_result(addresses.at(result_.id), i, storage(), values[i] + fault);
  }
}

}  // namespace simulated_gpu

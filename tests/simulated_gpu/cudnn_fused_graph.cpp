#include "simulated_gpu/cudnn_fused_graph.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "simulated_gpu/cudnn_handle.h"

namespace simulated_gpu {
namespace {

using Place = std::array<std::int64_t, 4>;
using Sizes = std::vector<std::int64_t>;

template <class Visit>
void for_each_place(const Sizes& sizes, Visit visit) {
  for (std::int64_t i = 0; i < sizes[0] * sizes[1] * sizes[2] * sizes[3]; ++i) {
    visit(Place{i / sizes[3] / sizes[2] / sizes[1], i / sizes[3] / sizes[2] % sizes[1],
                i / sizes[3] % sizes[2], i % sizes[3]});
  }
}

/// Where an array that is smaller than `whole` has its value for a place. Adjacent places share
/// one.
std::size_t index_within(const Sizes& sizes, const Sizes& whole, const Place& place) {
  std::size_t index = 0;
  for (std::size_t a = 0; a < place.size(); ++a) {
    index = index * sizes[a] + place[a] / (whole[a] / sizes[a]);
  }
  return index;
}

std::size_t strided_offset(const Sizes& strides, const Place& place) {
  return place[0] * strides[0] + place[1] * strides[1] + place[2] * strides[2] +
         place[3] * strides[3];
}

double pointwise_result(int mode, const std::array<double, 3>& x) {
  switch (mode) {
    case CUDNN_POINTWISE_ADD: return x[0] + x[1];
    // A row that is hidden altogether gives zeros. On a card, the self-check sees whether that
    // holds.
    case CUDNN_POINTWISE_SUB: return std::isinf(x[0]) ? x[0] : x[0] - x[1];
    case CUDNN_POINTWISE_DIV: return x[0] == 0 ? 0 : x[0] / x[1];
    case CUDNN_POINTWISE_MUL: return x[0] * x[1];
    case CUDNN_POINTWISE_EXP: return std::exp(x[0]);
    case CUDNN_POINTWISE_LOG: return std::log(x[0]);
    case CUDNN_POINTWISE_CMP_GE: return x[0] >= x[1] ? 1 : 0;
    case CUDNN_POINTWISE_BINARY_SELECT: return x[2] != 0 ? x[0] : x[1];
    default: refuse("a pointwise operation that is not modelled");
  }
}

}  // namespace

FusedGraph::Tensor::Tensor(const Descriptor& tensor)
    : id(tensor.one<std::int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64)),
      type(tensor.one<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE)),
      sizes(tensor.all<std::int64_t>(CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64)),
      strides(tensor.all<std::int64_t>(CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64)),
      is_virtual(tensor.one<char>(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN) != 0),
      is_by_value(tensor.one<char>(CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN) != 0) {
  require(sizes.size() == 4, "a fused graph's tensor that does not have four axes");
}

bool FusedGraph::states_one(const Descriptor& graph) {
  return std::ranges::any_of(
      graph.all<void*>(CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR),
      [](void* operation) {
        return static_cast<const Descriptor*>(operation)->type() ==
               CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR;
      });
}

FusedGraph::FusedGraph(const Descriptor& graph) {
  for (void* operation :
       graph.all<void*>(CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR)) {
    operations_.push_back(read(*static_cast<const Descriptor*>(operation)));
  }
}

FusedGraph::Operation FusedGraph::read(const Descriptor& stated) {
  Operation operation{stated.type()};
  const auto connect = [&](std::initializer_list<Descriptor::Name> inputs,
                           Descriptor::Name output) {
    for (const Descriptor::Name input : inputs) {
      if (stated.has(input)) {
        operation.inputs.emplace_back(stated.part(input, CUDNN_BACKEND_TENSOR_DESCRIPTOR));
      }
    }
    operation.output.emplace(stated.part(output, CUDNN_BACKEND_TENSOR_DESCRIPTOR));
  };
  if (stated.type() == CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR) {
    connect({CUDNN_ATTR_OPERATION_MATMUL_ADESC, CUDNN_ATTR_OPERATION_MATMUL_BDESC},
            CUDNN_ATTR_OPERATION_MATMUL_CDESC);
  } else if (stated.type() == CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR) {
    connect({CUDNN_ATTR_OPERATION_RESHAPE_XDESC}, CUDNN_ATTR_OPERATION_RESHAPE_YDESC);
  } else if (stated.type() == CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR) {
    connect({CUDNN_ATTR_OPERATION_REDUCTION_XDESC}, CUDNN_ATTR_OPERATION_REDUCTION_YDESC);
    operation.mode =
        stated.part(CUDNN_ATTR_OPERATION_REDUCTION_DESC, CUDNN_BACKEND_REDUCTION_DESCRIPTOR)
            .one<int>(CUDNN_ATTR_REDUCTION_OPERATOR, CUDNN_TYPE_REDUCTION_OPERATOR_TYPE);
  } else {
    const Descriptor& function = stated.part(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR,
                                             CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
    connect({CUDNN_ATTR_OPERATION_POINTWISE_XDESC, CUDNN_ATTR_OPERATION_POINTWISE_BDESC,
             CUDNN_ATTR_OPERATION_POINTWISE_TDESC},
            CUDNN_ATTR_OPERATION_POINTWISE_YDESC);
    operation.mode = function.one<int>(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE);
    if (operation.mode == CUDNN_POINTWISE_GEN_INDEX) {
      operation.axis = function.one<std::int64_t>(CUDNN_ATTR_POINTWISE_AXIS, CUDNN_TYPE_INT64);
    }
  }
  return operation;
}

FusedGraph FusedGraph::bound_to(const CudnnGraph::Addresses& addresses,
                                const Range& workspace) const {
  FusedGraph bound = *this;
  std::map<std::int64_t, Range> ranges;
  const auto bind = [&](const Tensor& tensor) {
    if (tensor.is_virtual) return;
    require(addresses.contains(tensor.id), "a variant pack that lacks a tensor");
    void* address = addresses.at(tensor.id);
    if (tensor.is_by_value) {
      bound.numbers_[tensor.id] = {*static_cast<const float*>(address)};
      return;
    }
    const Range range{"a fused graph's tensor", address,
                      tensor.count() * size_of(storage_of(tensor.type))};
    require_on_device(range, 16);
    require_apart(workspace, {range});
    ranges.emplace(tensor.id, range);
    bound.addresses_[tensor.id] = address;
  };
  for (const Operation& operation : operations_) {
    std::ranges::for_each(operation.inputs, bind);
    bind(operation.output.value());
  }
  for (const Operation& operation : operations_) {
    const Tensor& output = operation.output.value();
    for (const auto& [id, range] : ranges) {
      if (!output.is_virtual && id != output.id) require_apart(ranges.at(output.id), {range});
    }
  }
  require(ranges.size() + bound.numbers_.size() == addresses.size(),
          "a variant pack with a tensor that the graph lacks");
  return bound;
}

std::vector<double> FusedGraph::compute(const Operation& operation, const Arrays& arrays) {
  const Tensor &first = operation.inputs[0], &result = operation.output.value();
  const std::vector<double>& x = arrays.at(first.id);
  std::vector<double> y;
  if (operation.type == CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR) {
    const bool adds = operation.mode == CUDNN_REDUCE_TENSOR_ADD;
    y.assign(result.count(), adds ? 0 : -INFINITY);
    auto next = x.begin();
    for_each_place(first.sizes, [&](const Place& at) {
      double& total = y[index_within(result.sizes, first.sizes, at)];
      total = adds ? total + *next++ : std::max(total, *next++);
    });
  } else if (operation.type == CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR) {
    std::vector<double> memory(x.size());
    auto next = x.begin();
    for_each_place(first.sizes, [&](const Place& at) {
      memory.at(strided_offset(first.strides, at)) = *next++;
    });
    for_each_place(result.sizes, [&](const Place& at) {
      y.push_back(memory.at(strided_offset(result.strides, at)));
    });
  } else if (operation.type == CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR) {
    const Tensor& second = operation.inputs[1];
    const std::vector<double>& w = arrays.at(second.id);
    const Sizes whole{result.sizes[0], result.sizes[1], second.sizes[2], second.sizes[3]};
    for_each_place(result.sizes, [&](const Place& at) {
      const std::size_t row = index_within(first.sizes, first.sizes, {at[0], at[1], at[2], 0});
      const std::size_t column = index_within(second.sizes, whole, {at[0], at[1], 0, at[3]});
      double& sum = y.emplace_back(0);
      for (std::int64_t k = 0; k < first.sizes[3]; ++k) {
        sum += x[row + k] * w[column + k * second.sizes[3]];
      }
    });
  } else {
    for_each_place(result.sizes, [&](const Place& at) {
      std::array<double, 3> operands{};
      for (std::size_t i = 0; i < operation.inputs.size(); ++i) {
        operands.at(i) = arrays.at(
            operation.inputs[i].id)[index_within(operation.inputs[i].sizes, result.sizes, at)];
      }
      y.push_back(operation.mode == CUDNN_POINTWISE_GEN_INDEX
                      ? static_cast<double>(at.at(operation.axis))
                      : pointwise_result(operation.mode, operands));
    });
  }
  return y;
}

void FusedGraph::execute() const {
  Arrays arrays = numbers_;
  for (const Operation& operation : operations_) {
    for (const Tensor& input : operation.inputs) {
      if (arrays.contains(input.id)) continue;
      require(!input.is_virtual, "a virtual tensor that is read before it is made");
      const auto stored = read_factors(addresses_.at(input.id), input.count(),
                                       storage_of(input.type), Narrowing::none);
      for_each_place(input.sizes, [&](const Place& at) {
        arrays[input.id].push_back(stored.at(strided_offset(input.strides, at)));
      });
    }
    const Tensor& output = operation.output.value();
    auto next = (arrays[output.id] = compute(operation, arrays)).begin();
    if (output.is_virtual) continue;
    const double factor = settings().faults.wrong_attention ? 2 : 1;
    for_each_place(output.sizes, [&](const Place& at) {
      write_result(addresses_.at(output.id), strided_offset(output.strides, at),
                   storage_of(output.type), *next++ * factor);
    });
  }
}

}  // namespace simulated_gpu

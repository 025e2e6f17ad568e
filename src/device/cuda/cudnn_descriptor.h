#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "device/cuda/nvidia.h"

namespace trainer {

/// What cuDNN calls the type of an attribute's values. Another type does not compile.
template <class Value>
inline constexpr auto kCudnnType = nullptr;
#define TRAINER_CUDNN_TYPE(Value, name) \
  template <>                           \
  inline constexpr auto kCudnnType<Value> = name
TRAINER_CUDNN_TYPE(bool, CUDNN_TYPE_BOOLEAN);
TRAINER_CUDNN_TYPE(std::int64_t, CUDNN_TYPE_INT64);
TRAINER_CUDNN_TYPE(float, CUDNN_TYPE_FLOAT);
TRAINER_CUDNN_TYPE(double, CUDNN_TYPE_DOUBLE);
TRAINER_CUDNN_TYPE(void*, CUDNN_TYPE_VOID_PTR);
TRAINER_CUDNN_TYPE(cudnnHandle_t, CUDNN_TYPE_HANDLE);
TRAINER_CUDNN_TYPE(cudnnDataType_t, CUDNN_TYPE_DATA_TYPE);
TRAINER_CUDNN_TYPE(cudnnConvolutionMode_t, CUDNN_TYPE_CONVOLUTION_MODE);
TRAINER_CUDNN_TYPE(cudnnPointwiseMode_t, CUDNN_TYPE_POINTWISE_MODE);
TRAINER_CUDNN_TYPE(cudnnReduceTensorOp_t, CUDNN_TYPE_REDUCTION_OPERATOR_TYPE);
TRAINER_CUDNN_TYPE(cudnnNanPropagation_t, CUDNN_TYPE_NAN_PROPOGATION);
TRAINER_CUDNN_TYPE(cudnnBackendHeurMode_t, CUDNN_TYPE_HEUR_MODE);
TRAINER_CUDNN_TYPE(cudnnBackendNumericalNote_t, CUDNN_TYPE_NUMERICAL_NOTE);
TRAINER_CUDNN_TYPE(cudnnBackendBehaviorNote_t, CUDNN_TYPE_BEHAVIOR_NOTE);
#undef TRAINER_CUDNN_TYPE

/// An object of cuDNN's graph API: attributes are set, it is finalized, and attributes are read.
/// Copies are the same object, and it keeps alive those that it refers to.
class CudnnDescriptor {
 public:
  using Name = cudnnBackendAttributeName_t;

  explicit CudnnDescriptor(cudnnBackendDescriptorType_t type);

  cudnnBackendDescriptor_t get() const { return state_->owned.get(); }

  template <class Value>
  CudnnDescriptor& set(Name name, const Value& value) {
    return set_array(name, kCudnnType<Value>, 1, &value);
  }
  template <class Value>
  CudnnDescriptor& set(Name name, const std::vector<Value>& values) {
    return set_array(name, kCudnnType<Value>, values.size(), values.data());
  }
  CudnnDescriptor& set(Name name, const std::string& text);
  CudnnDescriptor& set(Name name, const CudnnDescriptor& part);
  CudnnDescriptor& set(Name name, const std::vector<CudnnDescriptor>& parts);

  /// Throws a RunError if cuDNN objects.
  CudnnDescriptor& finalize();
  /// For where "not supported" is an answer.
  cudnnStatus_t try_to_finalize() const { return cudnnBackendFinalize(get()); }

  /// Up to `most` values, or nothing if cuDNN does not tell.
  template <class Value>
  std::optional<std::vector<Value>> read(Name name, std::size_t most = 1) const {
    std::vector<Value> values(most);
    const std::optional<std::size_t> count =
        read_array(name, kCudnnType<Value>, most, values.data());
    if (!count) return std::nullopt;
    values.resize(*count);
    return values;
  }
  /// How many parts there are at most.
  std::size_t count_parts(Name name) const;
  std::vector<CudnnDescriptor> read_parts(Name name, cudnnBackendDescriptorType_t type,
                                          std::size_t most) const;

 private:
  struct State {
    std::vector<CudnnDescriptor> needed;  ///< First, so that these outlive it.
    Owned<cudnnBackendDescriptor_t, cudnnBackendDestroyDescriptor> owned;
  };

  CudnnDescriptor& set_array(Name name, cudnnBackendAttributeType_t type, std::size_t count,
                             const void* values);
  std::optional<std::size_t> read_array(Name name, cudnnBackendAttributeType_t type,
                                        std::size_t most, void* values) const;

  std::shared_ptr<State> state_;
};

}  // namespace trainer

#include "device/cuda/cudnn_descriptor.h"

#include <algorithm>

namespace trainer {
namespace {

constexpr const char* kDescribingGraph = "describing a convolution";

std::vector<cudnnBackendDescriptor_t> handles_of(const std::vector<CudnnDescriptor>& descriptors) {
  std::vector<cudnnBackendDescriptor_t> handles(descriptors.size());
  std::ranges::transform(descriptors, handles.begin(), &CudnnDescriptor::get);
  return handles;
}

}  // namespace

CudnnDescriptor::CudnnDescriptor(cudnnBackendDescriptorType_t type)
    : state_(std::make_shared<State>()) {
  cudnnBackendDescriptor_t handle = nullptr;
  check(cudnnBackendCreateDescriptor(type, &handle), kDescribingGraph);
  state_->owned.reset(handle);
}

CudnnDescriptor& CudnnDescriptor::set(Name name, const std::string& text) {
  return set_array(name, CUDNN_TYPE_CHAR, text.size(), text.data());
}

CudnnDescriptor& CudnnDescriptor::set(Name name, const CudnnDescriptor& part) {
  return set(name, std::vector{part});
}

CudnnDescriptor& CudnnDescriptor::set(Name name, const std::vector<CudnnDescriptor>& parts) {
  state_->needed.insert(state_->needed.end(), parts.begin(), parts.end());
  return set_array(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, parts.size(), handles_of(parts).data());
}

CudnnDescriptor& CudnnDescriptor::finalize() {
  check(try_to_finalize(), kDescribingGraph);
  return *this;
}

std::size_t CudnnDescriptor::count_parts(Name name) const {
  std::int64_t count = 0;
  const cudnnStatus_t status =
      cudnnBackendGetAttribute(get(), name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, &count, nullptr);
  return status == CUDNN_STATUS_SUCCESS ? count : 0;
}

std::vector<CudnnDescriptor> CudnnDescriptor::read_parts(Name name,
                                                         cudnnBackendDescriptorType_t type,
                                                         std::size_t most) const {
  // cuDNN fills in objects that the caller has made.
  std::vector<CudnnDescriptor> parts;
  for (std::size_t i = 0; i < most; ++i) parts.emplace_back(type).state_->needed.push_back(*this);
  if (parts.empty()) return parts;
  const std::size_t count =
      read_array(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, most, handles_of(parts).data()).value_or(0);
  parts.erase(parts.begin() + static_cast<std::ptrdiff_t>(count), parts.end());
  return parts;
}

CudnnDescriptor& CudnnDescriptor::set_array(Name name, cudnnBackendAttributeType_t type,
                                            std::size_t count, const void* values) {
  check(cudnnBackendSetAttribute(get(), name, type, static_cast<std::int64_t>(count), values),
        kDescribingGraph);
  return *this;
}

std::optional<std::size_t> CudnnDescriptor::read_array(Name name, cudnnBackendAttributeType_t type,
                                                       std::size_t most, void* values) const {
  std::int64_t count = 0;
  const cudnnStatus_t status =
      cudnnBackendGetAttribute(get(), name, type, static_cast<std::int64_t>(most), &count, values);
  if (status != CUDNN_STATUS_SUCCESS) return std::nullopt;
  return std::min<std::size_t>(count, most);
}

}  // namespace trainer

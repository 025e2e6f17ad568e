#include "simulated_gpu/cudnn_descriptor.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <array>

/// The real library's function, which the simulator's own hides.
#define REAL_CUDNN(function) reinterpret_cast<decltype(&(function))>(dlsym(RTLD_NEXT, #function))

namespace simulated_gpu {
namespace {

/// To finalize a whole graph, the real library would load its engines, in every test's process.
bool has_real_twin(cudnnBackendDescriptorType_t type) {
  return type != CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR &&
         type != CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR &&
         type != CUDNN_BACKEND_ENGINECFG_DESCRIPTOR && type != CUDNN_BACKEND_ENGINE_DESCRIPTOR &&
         type != CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR;
}

void require_real_consent(cudnnStatus_t status) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  std::array<char, 500> reason{};
  cudnnGetLastErrorString(reason.data(), reason.size());
  refuse(
      fmt::format("what the real cuDNN does: {} {}", cudnnGetErrorString(status), reason.data()));
}

std::size_t attribute_size(cudnnBackendAttributeType_t type) {
  switch (type) {
    case CUDNN_TYPE_BOOLEAN:
    case CUDNN_TYPE_CHAR: return 1;
    case CUDNN_TYPE_INT64:
    case CUDNN_TYPE_DOUBLE:
    case CUDNN_TYPE_HANDLE:
    case CUDNN_TYPE_VOID_PTR:
    case CUDNN_TYPE_BACKEND_DESCRIPTOR: return 8;
    default: return 4;
  }
}

}  // namespace

Descriptor::Descriptor(cudnnBackendDescriptorType_t type) : type_(type) {
  static const auto kCreate = REAL_CUDNN(cudnnBackendCreateDescriptor);
  if (has_real_twin(type)) require_real_consent(kCreate(type, &twin_));
}

Descriptor::~Descriptor() {
  static const auto kDestroy = REAL_CUDNN(cudnnBackendDestroyDescriptor);
  if (twin_) kDestroy(twin_);
}

const Descriptor& Descriptor::finalized(const void* handle, cudnnBackendDescriptorType_t type) {
  const auto& found = *static_cast<const Descriptor*>(handle);
  require(found.type_ == type, "a descriptor of the wrong type");
  require(found.is_finalized_, "a descriptor that has not been finalized");
  return found;
}

void Descriptor::set(Name name, cudnnBackendAttributeType_t type, std::int64_t count,
                     const void* values) {
  static const auto kSet = REAL_CUDNN(cudnnBackendSetAttribute);
  require(!is_finalized_, "a change to a finalized descriptor");
  const auto* first = static_cast<const std::byte*>(values);
  attributes_[name] = {type, {first, first + count * attribute_size(type)}};

  std::vector<void*> twins;
  if (type == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
    for (void* handle : all<void*>(name, type)) {
      twins.push_back(finalized(handle, static_cast<Descriptor*>(handle)->type_).twin_);
    }
    values = twins.data();
  }
  if (twin_) require_real_consent(kSet(twin_, name, type, count, values));
}

void Descriptor::finalize() {
  static const auto kFinalize = REAL_CUDNN(cudnnBackendFinalize);
  require(!is_finalized_, "finalizing a descriptor twice");
  if (twin_) require_real_consent(kFinalize(twin_));
  is_finalized_ = true;
}

const std::vector<std::byte>& Descriptor::bytes_of(Name name,
                                                   cudnnBackendAttributeType_t type) const {
  const auto found = attributes_.find(name);
  if (found == attributes_.end() || found->second.type != type) {
    refuse(
        fmt::format("a descriptor without the attribute {} in its type", static_cast<int>(name)));
  }
  return found->second.bytes;
}

}  // namespace simulated_gpu

#pragma once

// An object of cuDNN's graph API. Those that state a graph have a twin in the real library, which
// gets every call too and may object. Those that need a card are the simulator's alone.

#include <cudnn.h>

#include <cstring>
#include <map>
#include <vector>

#include "simulated_gpu/settings.h"

namespace simulated_gpu {

class Descriptor {
 public:
  using Name = cudnnBackendAttributeName_t;

  explicit Descriptor(cudnnBackendDescriptorType_t type);
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor();

  /// Refuses an object of another type, or one that has not been finalized.
  static const Descriptor& finalized(const void* handle, cudnnBackendDescriptorType_t type);

  cudnnBackendDescriptorType_t type() const { return type_; }
  void set(Name name, cudnnBackendAttributeType_t type, std::int64_t count, const void* values);
  void finalize();

  bool has(Name name) const { return attributes_.contains(name); }
  /// These refuse an attribute that was not set, or not in this type.
  template <class Value>
  std::vector<Value> all(Name name, cudnnBackendAttributeType_t type) const {
    const std::vector<std::byte>& bytes = bytes_of(name, type);
    // NOLINTNEXTLINE(bugprone-sizeof-expression): a pointer is a value too.
    std::vector<Value> values(bytes.size() / sizeof(Value));
    std::memcpy(values.data(), bytes.data(), bytes.size());
    return values;
  }
  template <class Value>
  Value one(Name name, cudnnBackendAttributeType_t type) const {
    const std::vector<Value> values = all<Value>(name, type);
    require(values.size() == 1, "several values for an attribute that has one");
    return values[0];
  }
  /// ASan reports one that has been destroyed.
  const Descriptor& part(Name name, cudnnBackendDescriptorType_t type) const {
    return finalized(one<void*>(name, CUDNN_TYPE_BACKEND_DESCRIPTOR), type);
  }

 private:
  struct Attribute {
    cudnnBackendAttributeType_t type;
    std::vector<std::byte> bytes;
  };
  const std::vector<std::byte>& bytes_of(Name name, cudnnBackendAttributeType_t type) const;

  cudnnBackendDescriptorType_t type_;
  std::map<Name, Attribute> attributes_;
  cudnnBackendDescriptor_t twin_ = nullptr;
  bool is_finalized_ = false;
};

}  // namespace simulated_gpu

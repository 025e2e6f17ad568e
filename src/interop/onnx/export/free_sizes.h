#pragma once

#include "interop/onnx/export/builder.h"
#include "interop/onnx/export/size.h"

namespace trainer::to_onnx {

/// Computes sizes within the ONNX graph, from the shapes of the values that it has so far.
class FreeSizes {
 public:
  explicit FreeSizes(Builder& builder) : builder_(builder) {}

  /// `sizes` is the shape of that value.
  void learn(const std::string& value, const Sizes& sizes);
  /// As a list of int64. Nothing, if no known size leads to one of them.
  std::optional<std::string> list(const Sizes& sizes);

 private:
  struct Known {
    Size size;
    std::string value;
    std::int64_t axis;
    std::string name;  ///< Once it has been asked for.
  };

  // Each gives a list of one.
  std::string read(Known& known);
  std::optional<std::string> as_product(const Size& size);
  std::optional<std::string> as_shifted(const Size& size);

  Builder& builder_;
  std::vector<Known> known_;
};

}  // namespace trainer::to_onnx

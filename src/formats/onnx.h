#pragma once

// An ONNX file as plain structs, so that nothing else needs protobuf's headers.

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/files.h"
#include "base/shape.h"
#include "base/text.h"

namespace trainer::onnx {

/// Protobuf's limit. It also bounds the sum of a model's external data.
inline constexpr std::uint64_t kLargestFile = (std::uint64_t{1} << 31) - 1;

/// With ONNX's own numbers.
enum class Type {
  undefined = 0,
  float32 = 1,
  uint8 = 2,
  int8 = 3,
  uint16 = 4,
  int16 = 5,
  int32 = 6,
  int64 = 7,
  string = 8,
  boolean = 9,
  float16 = 10,
  float64 = 11,
  uint32 = 12,
  uint64 = 13,
  bfloat16 = 16,
};

inline bool is_floating(Type type) {
  return type == Type::float32 || type == Type::float16 || type == Type::float64 ||
         type == Type::bfloat16;
}

using Integers = std::vector<std::int64_t>;
using Floats = std::vector<float>;

struct Tensor {
  std::string name;
  Type type = Type::float32;
  Shape shape;
  Floats floats;      ///< The values of a floating type.
  Integers integers;  ///< Those of an integer type, or of booleans.
};

/// An input or an output of a graph.
struct Port {
  std::string name;
  Type type = Type::float32;   ///< Undefined for what is not a tensor.
  std::optional<Shape> shape;  ///< With `kFree` for a symbol. Absent if even the rank is unknown.
  Names symbols;               ///< By axis, such as "batch". May be shorter than the shape.
};

struct Graph;

/// The first alternative stands for the kinds that are not read, such as sparse tensors.
using Attribute = std::variant<std::monostate, std::int64_t, float, std::string, Tensor, Integers,
                               Floats, Names, std::shared_ptr<const Graph>>;

struct Node {
  std::string op_type;
  Names inputs;  ///< An optional one that is left out has an empty name.
  Names outputs;
  std::map<std::string, Attribute> attributes;
  std::string name;
  std::string domain;                           ///< Empty for ONNX's own operators.
  std::map<std::string, std::string> metadata;  ///< Only read.
};

struct Graph {
  std::string name;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Tensor> initializers;
  std::vector<Node> nodes;  ///< Each after those whose outputs it reads.
  std::map<std::string, std::map<std::string, std::string>> value_metadata;  ///< Only read.
};

struct Model {
  std::int64_t ir_version = 8;
  std::int64_t opset = 0;  ///< Of ONNX's own operators.
  std::string producer;
  std::string producer_version;
  std::map<std::string, std::string> metadata;  ///< Reading adds that of the graph.
  Graph graph;
};

/// Whether the file starts as an ONNX model does. The format has no signature.
bool is_onnx(const Path& path);

/// Refuses a damaged file. External data must lie in the file's folder, or below it.
Model read(const Path& path);

/// Floating tensors must be `float32`. Refuses a model that is larger than `kLargestFile`.
void write(const Path& path, const Model& model);

}  // namespace trainer::onnx

#include <onnx/onnx_pb.h>

#include "base/error.h"
#include "formats/onnx.h"

namespace trainer::onnx {
namespace {

using AttributeProto = ::onnx::AttributeProto;

void store(const Graph& graph, ::onnx::GraphProto& proto);

void store(const Tensor& tensor, ::onnx::TensorProto& proto) {
  proto.set_name(tensor.name);
  proto.set_data_type(static_cast<int>(tensor.type));
  for (const std::int64_t size : tensor.shape) proto.add_dims(size);
  ensure(std::ssize(tensor.floats) + std::ssize(tensor.integers) == element_count(tensor.shape),
         "a tensor has as many values as its shape");
  if (is_floating(tensor.type)) {
    ensure(tensor.type == Type::float32, "only 32-bit floats are written");
    proto.mutable_raw_data()->assign(reinterpret_cast<const char*>(tensor.floats.data()),
                                     tensor.floats.size() * sizeof(float));
  }
  for (const std::int64_t value : tensor.integers) {
    if (tensor.type == Type::int64) {
      proto.add_int64_data(value);
    } else if (tensor.type == Type::uint32 || tensor.type == Type::uint64) {
      proto.add_uint64_data(value);
    } else {
      proto.add_int32_data(static_cast<std::int32_t>(value));
    }
  }
}

void store(const Port& port, ::onnx::ValueInfoProto& proto) {
  proto.set_name(port.name);
  auto& type = *proto.mutable_type()->mutable_tensor_type();
  type.set_elem_type(static_cast<int>(port.type));
  if (!port.shape) return;
  auto& shape = *type.mutable_shape();
  for (std::size_t axis = 0; axis < port.shape->size(); ++axis) {
    auto& dimension = *shape.add_dim();
    if ((*port.shape)[axis] != kFree) {
      dimension.set_dim_value((*port.shape)[axis]);
    } else if (axis < port.symbols.size() && !port.symbols[axis].empty()) {
      dimension.set_dim_param(port.symbols[axis]);
    }
  }
}

struct AttributeWriter {
  AttributeProto& proto;

  void operator()(std::monostate /*nothing*/) const { ensure(false, "an attribute has a value"); }
  void operator()(std::int64_t value) const { of_type(AttributeProto::INT).set_i(value); }
  void operator()(float value) const { of_type(AttributeProto::FLOAT).set_f(value); }
  void operator()(const std::string& text) const { of_type(AttributeProto::STRING).set_s(text); }
  void operator()(const Tensor& tensor) const {
    store(tensor, *of_type(AttributeProto::TENSOR).mutable_t());
  }
  void operator()(const Integers& values) const {
    of_type(AttributeProto::INTS).mutable_ints()->Add(values.begin(), values.end());
  }
  void operator()(const Floats& values) const {
    of_type(AttributeProto::FLOATS).mutable_floats()->Add(values.begin(), values.end());
  }
  void operator()(const Names& texts) const {
    proto.set_type(AttributeProto::STRINGS);
    for (const std::string& text : texts) proto.add_strings(text);
  }
  void operator()(const std::shared_ptr<const Graph>& graph) const {
    store(*graph, *of_type(AttributeProto::GRAPH).mutable_g());
  }

  AttributeProto& of_type(AttributeProto::AttributeType type) const {
    proto.set_type(type);
    return proto;
  }
};

void store(const Node& node, ::onnx::NodeProto& proto) {
  proto.set_op_type(node.op_type);
  if (!node.name.empty()) proto.set_name(node.name);
  if (!node.domain.empty()) proto.set_domain(node.domain);
  for (const std::string& name : node.inputs) proto.add_input(name);
  for (const std::string& name : node.outputs) proto.add_output(name);
  for (const auto& [name, value] : node.attributes) {
    AttributeProto& attribute = *proto.add_attribute();
    attribute.set_name(name);
    std::visit(AttributeWriter{attribute}, value);
  }
}

void store(const Graph& graph, ::onnx::GraphProto& proto) {
  proto.set_name(graph.name);
  for (const Port& port : graph.inputs) store(port, *proto.add_input());
  for (const Port& port : graph.outputs) store(port, *proto.add_output());
  for (const Tensor& tensor : graph.initializers) store(tensor, *proto.add_initializer());
  for (const Node& node : graph.nodes) store(node, *proto.add_node());
}

}  // namespace

void write(const Path& path, const Model& model) {
  ::onnx::ModelProto proto;
  proto.set_ir_version(model.ir_version);
  proto.set_producer_name(model.producer);
  if (!model.producer_version.empty()) proto.set_producer_version(model.producer_version);
  auto& opset = *proto.add_opset_import();
  opset.set_domain("");
  opset.set_version(model.opset);
  for (const auto& [key, value] : model.metadata) {
    auto& entry = *proto.add_metadata_props();
    entry.set_key(key);
    entry.set_value(value);
  }
  store(model.graph, *proto.mutable_graph());
  if (proto.ByteSizeLong() > kLargestFile) {
    throw InputError("the model would be larger than the 2 GiB that an ONNX file can hold.",
                     "Export to .keras or .safetensors.");
  }
  File::create(path).write(proto.SerializeAsString());
}

}  // namespace trainer::onnx

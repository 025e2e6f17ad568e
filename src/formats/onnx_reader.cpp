#include <fmt/format.h>
#include <google/protobuf/unknown_field_set.h>
#include <onnx/onnx_pb.h>

#include <algorithm>
#include <bit>
#include <charconv>

#include "base/error.h"
#include "formats/byte_order.h"
#include "formats/linked_files.h"
#include "formats/number_format.h"
#include "formats/onnx.h"

namespace trainer::onnx {
namespace {

namespace fs = std::filesystem;
using ::onnx::AttributeProto;
using ::onnx::TensorProto;

static_assert(std::endian::native == std::endian::little);

/// Zero for text, complex numbers and floats of fewer than 16 bits.
std::size_t width_of(Type type) {
  switch (type) {
    case Type::uint8:
    case Type::int8:
    case Type::boolean: return 1;
    case Type::uint16:
    case Type::int16:
    case Type::float16:
    case Type::bfloat16: return 2;
    case Type::float32:
    case Type::int32:
    case Type::uint32: return 4;
    case Type::float64:
    case Type::int64:
    case Type::uint64: return 8;
    default: return 0;
  }
}

template <typename Stored>
Integers integers_in(std::string_view bytes) {
  const auto numbers = from_raw_bytes<Stored>(bytes);
  return {numbers.begin(), numbers.end()};
}

void decode(std::string_view bytes, Tensor& tensor) {
  switch (tensor.type) {
    case Type::float32: tensor.floats = from_raw_bytes<float>(bytes); break;
    case Type::bfloat16:
      for (const std::uint32_t upper_half : from_raw_bytes<std::uint16_t>(bytes)) {
        tensor.floats.push_back(std::bit_cast<float>(upper_half << 16));
      }
      break;
    case Type::float16:
    case Type::float64:
      tensor.floats.resize(bytes.size() / width_of(tensor.type));
      NumberFormat{NumberFormat::Kind::floating, width_of(tensor.type)}.to_floats(
          reinterpret_cast<const std::byte*>(bytes.data()), tensor.floats.data(),
          tensor.floats.size());
      break;
    case Type::int8: tensor.integers = integers_in<std::int8_t>(bytes); break;
    case Type::int16: tensor.integers = integers_in<std::int16_t>(bytes); break;
    case Type::int32: tensor.integers = integers_in<std::int32_t>(bytes); break;
    case Type::uint16: tensor.integers = integers_in<std::uint16_t>(bytes); break;
    case Type::uint32: tensor.integers = integers_in<std::uint32_t>(bytes); break;
    case Type::int64:
    case Type::uint64: tensor.integers = from_raw_bytes<std::int64_t>(bytes); break;
    default: tensor.integers = integers_in<std::uint8_t>(bytes);
  }
}

/// The values of a tensor that lists them, as it would hold them raw.
std::string listed_bytes(const TensorProto& proto, std::size_t width) {
  std::string bytes;
  const auto append = [&](const auto& values) {
    for (const auto value : values) {
      bytes.append(reinterpret_cast<const char*>(&value), std::min(width, sizeof value));
    }
  };
  append(proto.float_data());
  append(proto.double_data());
  append(proto.int32_data());
  append(proto.int64_data());
  append(proto.uint64_data());
  return bytes;
}

Port port_from(const ::onnx::ValueInfoProto& proto) {
  const auto& type = proto.type().tensor_type();
  Port port{proto.name(), static_cast<Type>(type.elem_type())};
  if (!type.has_shape()) return port;
  port.shape.emplace();
  for (const auto& dimension : type.shape().dim()) {
    port.shape->push_back(dimension.dim_value() > 0 ? dimension.dim_value() : kFree);
    port.symbols.push_back(dimension.dim_param());
  }
  return port;
}

constexpr int kNodeMetadata = 9, kValueMetadata = 4, kGraphMetadata = 16;

/// Read from the wire, because libraries older than ONNX 1.16 do not know these fields.
std::map<std::string, std::string> metadata_of(const google::protobuf::MessageLite& proto,
                                               int field_number) {
  std::map<std::string, std::string> metadata;
  google::protobuf::UnknownFieldSet fields;
  if (!fields.ParseFromString(proto.SerializeAsString())) return metadata;
  for (int i = 0; i < fields.field_count(); ++i) {
    const auto& field = fields.field(i);
    ::onnx::StringStringEntryProto entry;
    if (field.number() == field_number &&
        field.type() == google::protobuf::UnknownField::TYPE_LENGTH_DELIMITED &&
        entry.ParseFromString(field.length_delimited())) {
      metadata[entry.key()] = entry.value();
    }
  }
  return metadata;
}

class Reader {
 public:
  explicit Reader(Path path) : path_(std::move(path)) {}

  Graph graph_from(const ::onnx::GraphProto& proto) {
    if (proto.sparse_initializer_size() > 0) {
      refuse("it has sparse weights", "Export it with dense ones.");
    }
    Graph graph{proto.name()};
    for (const auto& port : proto.input()) graph.inputs.push_back(port_from(port));
    for (const auto& port : proto.output()) graph.outputs.push_back(port_from(port));
    for (const auto& one : proto.initializer()) graph.initializers.push_back(tensor_from(one));
    for (const auto& node : proto.node()) graph.nodes.push_back(node_from(node));
    for (const auto& value : proto.value_info()) {
      graph.value_metadata[value.name()] = metadata_of(value, kValueMetadata);
    }
    return graph;
  }

 private:
  [[noreturn]] void refuse(const std::string& cause,
                           const std::string& remedy = "Export or copy it again.") const {
    throw InputError(fmt::format("{}: {}.", path_.string(), cause), remedy);
  }

  Node node_from(const ::onnx::NodeProto& proto) {
    Node node{.op_type = proto.op_type(),
              .inputs = {proto.input().begin(), proto.input().end()},
              .outputs = {proto.output().begin(), proto.output().end()},
              .name = proto.name(),
              .domain = proto.domain() == "ai.onnx" ? "" : proto.domain(),
              .metadata = metadata_of(proto, kNodeMetadata)};
    for (const auto& one : proto.attribute()) node.attributes[one.name()] = attribute_from(one);
    return node;
  }

  Attribute attribute_from(const AttributeProto& proto) {
    switch (proto.type()) {
      case AttributeProto::INT: return std::int64_t{proto.i()};
      case AttributeProto::FLOAT: return proto.f();
      case AttributeProto::STRING: return proto.s();
      case AttributeProto::TENSOR: return tensor_from(proto.t());
      case AttributeProto::INTS: return Integers(proto.ints().begin(), proto.ints().end());
      case AttributeProto::FLOATS: return Floats(proto.floats().begin(), proto.floats().end());
      case AttributeProto::STRINGS: return Names(proto.strings().begin(), proto.strings().end());
      case AttributeProto::GRAPH: return std::make_shared<const Graph>(graph_from(proto.g()));
      default: return {};
    }
  }

  Tensor tensor_from(const TensorProto& proto) {
    Tensor tensor{proto.name(), static_cast<Type>(proto.data_type()),
                  Shape(proto.dims().begin(), proto.dims().end())};
    const std::size_t width = width_of(tensor.type);
    if (width == 0) return tensor;  // Refused later, if it is used.
    if (std::ranges::any_of(tensor.shape, [](auto size) { return size < 0; }) ||
        element_count(tensor.shape) > kMaxElements) {
      refuse(fmt::format("the tensor {} has the impossible shape {}", in_quotes(tensor.name),
                         to_string(tensor.shape)));
    }
    const std::uint64_t count = element_count(tensor.shape) * width;
    const std::string bytes = proto.data_location() == TensorProto::EXTERNAL
                                  ? external_bytes(proto, count)
                                  : listed_bytes(proto, width) + proto.raw_data();
    if (bytes.size() != count) {
      refuse(fmt::format("the tensor {} has {} bytes, but its shape {} needs {}",
                         in_quotes(tensor.name), bytes.size(), to_string(tensor.shape), count));
    }
    decode(bytes, tensor);
    return tensor;
  }

  std::string external_bytes(const TensorProto& proto, std::uint64_t count) {
    std::map<std::string, std::string> entries{{"offset", "0"}, {"length", std::to_string(count)}};
    for (const auto& entry : proto.external_data()) entries[entry.key()] = entry.value();
    const File file = File::open(beside_the_model(entries["location"]));
    const std::string& text = entries["offset"];
    std::uint64_t offset = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), offset);
    if (error != std::errc() || end != text.data() + text.size() ||
        entries["length"] != std::to_string(count) || offset > file.size() ||
        count > file.size() - offset) {
      refuse(fmt::format("{} does not hold the {} bytes of the tensor {}", file.path().string(),
                         count, in_quotes(proto.name())),
             "Copy both files again, from the same export.");
    }
    external_total_ += count;
    if (external_total_ > kLargestFile) {
      refuse("its external data passes the limit of 2 GiB", "Use a smaller model.");
    }
    std::string bytes(count, '\0');
    file.read_at(offset, bytes.data(), count);
    return bytes;
  }

  /// A model from a stranger must not make its weights out of the user's other files.
  Path beside_the_model(const std::string& location) const {
    const Path folder = fs::canonical(fs::absolute(path_).parent_path());
    std::error_code error;
    Path found = fs::weakly_canonical(folder / location, error);
    const Path inside = found.lexically_relative(folder);
    if (error || Path(location).is_absolute() || inside.empty() || *inside.begin() == "..") {
      refuse(fmt::format("its weights are in {}, which leads out of the model's folder",
                         in_quotes(location)),
             "External data is read only from beside the model. Export it again, or copy the "
             "files in place of links.");
    }
    if (!fs::is_regular_file(found, error)) {
      refuse(fmt::format("its weights are in {}, which is not beside it", in_quotes(location)),
             "Copy that file along with the model, under the same name.");
    }
    return found;
  }

  Path path_;
  std::uint64_t external_total_ = 0;
};

}  // namespace

// Protobuf writes fields in the order of their numbers, each after a byte with its number and kind.
// A model's first is its IR version, a small integer.
bool is_onnx(const Path& path) {
  constexpr std::string_view kLaterFields = "\x12\x1a\x22\x28\x32\x3a\x42";
  if (std::error_code missing; !fs::is_regular_file(path, missing)) return false;
  const std::string head = File::open(path).head(3);
  return head.size() == 3 && head[0] == '\x08' && head[1] > 0 && head[1] < 64 &&
         kLaterFields.find(head[2]) != std::string_view::npos;
}

Model read(const Path& path) {
  const File file = File::open(path);
  if (file.size() > kLargestFile) {
    throw InputError(path.string() + " is larger than the 2 GiB that an ONNX file can be.",
                     "Export it again.");
  }
  ::onnx::ModelProto proto;
  if (!proto.ParseFromString(file.head(file.size())) || !proto.has_graph()) {
    throw InputError(path.string() + " is a damaged or incomplete ONNX file.",
                     "Export or copy it again.");
  }
  Model model{.ir_version = proto.ir_version(),
              .producer = proto.producer_name(),
              .producer_version = proto.producer_version(),
              .graph = Reader(path).graph_from(proto.graph())};
  for (const auto& opset : proto.opset_import()) {
    if (opset.domain().empty() || opset.domain() == "ai.onnx") model.opset = opset.version();
  }
  proto.mutable_graph()->clear_initializer();
  proto.mutable_graph()->clear_node();
  model.metadata = metadata_of(proto.graph(), kGraphMetadata);
  for (const auto& entry : proto.metadata_props()) model.metadata[entry.key()] = entry.value();
  return model;
}

}  // namespace trainer::onnx

std::vector<trainer::Path> trainer::onnx_linked_files(const Path& path) {
  if (!onnx::is_onnx(path)) return {};
  const File file = File::open(path);
  ::onnx::ModelProto proto;
  if (file.size() > onnx::kLargestFile || !proto.ParseFromString(file.head(file.size()))) return {};
  std::vector<Path> files;
  for (const ::onnx::TensorProto& tensor : proto.graph().initializer()) {
    for (const auto& entry : tensor.external_data()) {
      if (entry.key() == "location") files.push_back(path.parent_path() / entry.value());
    }
  }
  return files;
}

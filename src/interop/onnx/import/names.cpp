#include "interop/onnx/import/names.h"

#include <algorithm>
#include <cctype>

namespace trainer::onnx::importing {
namespace {

/// "/layer1/layer1.0/conv1/Conv": a numbered module repeats the name of its container.
std::string module_in_torchscript(const Names& parts) {
  Names path;
  for (std::size_t i = 1; i + 1 < parts.size(); ++i) {
    if (!path.empty() && parts[i].starts_with(path.back() + ".")) path.pop_back();
    path.push_back(parts[i]);
  }
  return join(path, ".");
}

/// "fc" of "fc.weight", and "lstm" of "lstm.weight_ih_l0".
std::string owner_of(const std::string& initializer) {
  for (const char* ending : {".weight", "_weight", "/kernel", "_gamma"}) {
    const std::size_t start = initializer.rfind(ending);
    if (start != std::string::npos) return initializer.substr(0, start);
  }
  return "";
}

}  // namespace

std::string module_of(const Node& node) {
  // From dynamo: ": Net/layer1: Sequential/layer1.0: Conv2d/conv2d: aten.conv2d.default".
  if (const auto found = node.metadata.find("namespace"); found != node.metadata.end()) {
    const Names parts = split(found->second, '/');
    const std::string module = parts.size() < 2 ? "" : parts[parts.size() - 2];
    return module.substr(0, module.find(':'));
  }
  const Names parts = split(node.name, '/');
  if (node.name.starts_with('/')) return module_in_torchscript(parts);
  // In "model/dense/Tensordot/MatMul", what TensorFlow adds starts with a capital.
  for (std::size_t end = parts.size(); end > 1; --end) {
    const std::string& scope = parts[end - 2];
    if (!scope.empty() && std::isupper(static_cast<unsigned char>(scope[0])) == 0) return scope;
  }
  return "";
}

std::string plain_name(std::string name) {
  constexpr std::size_t kLongest = 200;
  name.resize(std::min(name.size(), kLongest));
  std::ranges::replace_if(
      name, [](unsigned char c) { return std::isalnum(c) == 0 && c != '.' && c != '-'; }, '_');
  return name.empty() || name.starts_with('.') ? "_" + name : name;
}

std::string weighted_name(const Node& node, const std::string& origin) {
  const bool is_numbered = node.name.starts_with("node_") || node.name.starts_with(node.op_type);
  for (const std::string& name :
       {owner_of(origin), module_of(node), is_numbered ? "" : node.name}) {
    if (!name.empty()) return plain_name(name);
  }
  return lower_case(node.op_type);
}

std::string array_name(const Node& node, const std::string& origin) {
  if (origin.empty() || origin.starts_with("onnx::")) return unweighted_name(node, "array");
  return plain_name(origin);
}

std::string unweighted_name(const Node& node, const std::string& role) {
  std::string word = role.empty() ? lower_case(node.op_type) : role;
  const std::string module = module_of(node);
  if (module.empty()) return word;
  const bool says_it = role.empty() && (module == word || module.ends_with("." + word));
  return plain_name(says_it ? module : module + "." + word);
}

}  // namespace trainer::onnx::importing

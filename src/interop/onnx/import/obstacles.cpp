#include "interop/onnx/import/obstacles.h"

#include <fmt/format.h>

#include <algorithm>

namespace trainer::onnx::importing {
namespace {

constexpr std::size_t kMostObstacles = 40;

std::string remedy_for_operator(const Node& node) {
  const std::string& op = node.op_type;
  if (op.starts_with("Random") || op == "Bernoulli" || op == "Multinomial") {
    return "Export the model after model.eval().";
  }
  if (op.find("Quantize") != std::string::npos || op.starts_with("QLinear") ||
      op.ends_with("Integer")) {
    return "Export the model before it is quantised.";
  }
  if (node.domain == "com.microsoft") return "Use the file from before ONNX Runtime optimised it.";
  if (!node.domain.empty()) return "Write that part with standard operators, and export it again.";
  if (is_among(op, {"NonMaxSuppression", "NonZero", "Unique", "Compress", "TopK"})) {
    return "Export the model without its post-processing. To hide elements, use a mask.";
  }
  return "Write that part with the operators that docs/onnx.md lists, and export it again.";
}

}  // namespace

std::string name_of(const Node& node) {
  return in_quotes(node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name);
}

std::string about(const Node& node, const std::string& cause) {
  return fmt::format("the node {} ({}) {}", name_of(node), node.op_type, cause);
}

void Obstacles::add(Obstacle obstacle) {
  const auto same = std::ranges::find(found_, obstacle.kind, &Obstacle::kind);
  if (same != found_.end()) {
    ++same->nodes;
  } else if (found_.size() <= kMostObstacles) {
    found_.push_back(std::move(obstacle));
  }
}

void Obstacles::add_operator(const Node& node) {
  const std::string op = node.domain.empty() ? node.op_type : node.domain + "." + node.op_type;
  add({op,
       fmt::format("the operator {} of the node {} is not supported.", in_quotes(op),
                   name_of(node)),
       remedy_for_operator(node)});
}

bool Obstacles::add_refusal(const Node& node, const InputError& error) {
  // Without a remedy, the sizes are to blame, and the caller knows where they came from.
  if (error.remedy().empty() && found_.empty()) throw InputError(error);
  if (!error.remedy().empty()) {
    add({std::string(error.what()).substr(about(node, "").size() - node.op_type.size() - 3),
         error.what(), error.remedy()});
  }
  return ++refusals_ <= 10 * kMostObstacles;
}

void Obstacles::refuse_any() const {
  if (found_.empty()) return;
  Names lines;
  for (const Obstacle& obstacle : found_) {
    const std::string others =
        obstacle.nodes == 1
            ? ""
            : fmt::format(" The same holds for {}.", counted(obstacle.nodes - 1, "more node"));
    if (found_.size() == 1) throw InputError(obstacle.cause + others, obstacle.remedy);
    lines.push_back(
        lines.size() == kMostObstacles ? "..." : obstacle.cause + others + " " + obstacle.remedy);
  }
  throw InputError("several things cannot be imported:\n- " + join(lines, "\n- "),
                   "Mend each of them. docs/onnx.md says what can be imported.");
}

}  // namespace trainer::onnx::importing

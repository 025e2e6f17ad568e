#pragma once

#include "base/error.h"
#include "formats/onnx.h"

namespace trainer::onnx::importing {

std::string name_of(const Node& node);
/// "the node 'x' (Conv) ...", which `cause` continues.
std::string about(const Node& node, const std::string& cause);

/// All that keeps a graph from being imported, for one refusal.
class Obstacles {
 public:
  void add_operator(const Node& node);
  /// False once there is no point in going on.
  bool add_refusal(const Node& node, const InputError& error);
  bool is_empty() const { return found_.empty(); }
  void refuse_any() const;

 private:
  struct Obstacle {
    std::string kind;  ///< The same for nodes that fail alike.
    std::string cause, remedy;
    std::size_t nodes = 1;
  };
  void add(Obstacle obstacle);

  std::vector<Obstacle> found_;
  std::size_t refusals_ = 0;
};

}  // namespace trainer::onnx::importing

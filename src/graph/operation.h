#pragma once

#include <memory>
#include <string_view>
#include <type_traits>
#include <typeindex>
#include <utility>

#include "base/error.h"

namespace trainer {

namespace kernels {
class Launcher;
}
class Backward;
class Graph;
class Operands;
struct Node;

/// What planners need to know about an operation.
struct Traits {
  std::string_view name;  ///< For messages and profiles. Code tells operations apart by type.
  /// The first output may take the first input's memory, if nothing reads that later.
  bool in_place = false;
  /// The output is the input under another shape, and nothing runs.
  bool is_view = false;
  /// It changes its inputs or talks to other ranks, so it runs even if no output is used.
  bool has_effect = false;
  /// A sample's result depends on the other samples of the batch.
  bool couples_samples = false;
  /// It can apply an epilogue to its first output.
  bool takes_epilogue = false;
  /// Gradients flow through this many of the first outputs. The others count as constants.
  std::size_t gradient_outputs = 1;
};

/// What tells a descriptor's type from all others. It need only be declared.
template <class Descriptor>
std::type_index operation_type() {
  return typeid(std::type_identity<Descriptor>);
}

/// Holds an operation's descriptor: a plain struct with `kTraits` and, if it has them,
///
///     void launch(const Operands&, kernels::Launcher&) const;   // starts the project's kernels
///     void differentiate(Backward&) const;                      // adds its gradient to the graph
///     void define(Graph&, Node&) const;                         // rewrites it in other operations
///
/// A descriptor with neither `launch` nor `define` is served by a library: see device/program.cpp.
class Operation {
 public:
  template <class Descriptor>
  explicit Operation(Descriptor descriptor)
      : descriptor_(std::make_shared<const Descriptor>(std::move(descriptor))),
        type_(operation_type<Descriptor>()),
        traits_(&Descriptor::kTraits) {
    if constexpr (requires { &Descriptor::launch; }) {
      launch_ = [](const void* self, const Operands& operands, kernels::Launcher& launcher) {
        static_cast<const Descriptor*>(self)->launch(operands, launcher);
      };
    }
    if constexpr (requires { &Descriptor::differentiate; }) {
      differentiate_ = [](const void* self, Backward& backward) {
        static_cast<const Descriptor*>(self)->differentiate(backward);
      };
    }
    if constexpr (requires { &Descriptor::define; }) {
      define_ = [](const void* self, Graph& graph, Node& node) {
        static_cast<const Descriptor*>(self)->define(graph, node);
      };
    }
  }

  const Traits& traits() const { return *traits_; }
  std::type_index type() const { return type_; }

  /// Whether it is any of these.
  template <class... Descriptors>
  bool is() const {
    return ((type_ == operation_type<Descriptors>()) || ...);
  }

  template <class Descriptor>
  const Descriptor* as() const {
    return is<Descriptor>() ? static_cast<const Descriptor*>(descriptor_.get()) : nullptr;
  }

  void launch(const Operands& operands, kernels::Launcher& launcher) const {
    ensure(launch_ != nullptr, "an operation has neither kernels nor a library routine");
    launch_(descriptor_.get(), operands, launcher);
  }

  bool has_gradient() const { return differentiate_ != nullptr; }
  void differentiate(Backward& backward) const { differentiate_(descriptor_.get(), backward); }

  /// If it has a definition: adds that to the graph, but for the last step, which `node` becomes.
  void define(Graph& graph, Node& node) const {
    if (define_) define_(std::shared_ptr(descriptor_).get(), graph, node);
  }

 private:
  std::shared_ptr<const void> descriptor_;
  std::type_index type_;
  const Traits* traits_;
  void (*launch_)(const void*, const Operands&, kernels::Launcher&) = nullptr;
  void (*differentiate_)(const void*, Backward&) = nullptr;
  void (*define_)(const void*, Graph&, Node&) = nullptr;
};

}  // namespace trainer

#pragma once

// ONNX has one kind of array for parameters, buffers and constants. This is what else a file says.

#include <set>

#include "formats/onnx.h"

namespace trainer::onnx::importing {

/// Whether an array is a parameter. What is computed from several has the highest of theirs.
enum class Evidence {
  constant,
  statistic,  ///< Named like a mean or a deviation.
  likely_constant,
  unclear,  ///< Its name is the author's, and tells nothing.
  unnamed,  ///< An exporter has made its name up.
  likely_parameter,
  parameter,
};

struct Provenance {
  std::string name;  ///< Of the initializer that a constant is made from, if any.
  Evidence evidence = Evidence::constant;
  std::int64_t size = INT64_MAX;  ///< Of that initializer, unless an exporter has folded it away.
  bool is_entangled = false;      ///< It is no plain selection of the initializer's values.
  bool is_folded = false;  ///< An exporter has computed that initializer from the module's arrays.
};

/// Where a graph reads a constant.
enum class ReadAs {
  weight,   ///< As a layer's kernel or bias.
  learnt,   ///< It scales, shifts or joins what weights have computed.
  operand,  ///< Anywhere else after some weights.
  preparation,
};

/// What the job's `freeze` may overrule is a guess.
enum class Learning { fixed, guessed_fixed, guessed_trained, trained };

inline bool trains(Learning learning) { return learning >= Learning::guessed_trained; }
inline bool is_guess(Learning learning) {
  return learning == Learning::guessed_fixed || learning == Learning::guessed_trained;
}
Learning learning_of(Evidence evidence, ReadAs reading);

/// Judges a file's arrays.
class Provenances {
 public:
  explicit Provenances(const Model& model);

  Provenance of_initializer(const std::string& name, const Tensor& tensor) const;
  /// Of the value of a Constant node.
  Provenance of_literal(const std::string& name, const Tensor& tensor) const;
  /// TorchScript stores equal arrays once, and gives the others their names with an Identity.
  bool is_alias(const Node& identity) const;
  /// Whether two arrays that merely happen to be equal may have become one.
  bool merges_equal_arrays() const { return merges_equal_arrays_; }
  /// Whether the module had batch norms that are no longer in the graph.
  bool has_lost_batch_norms() const { return has_lost_batch_norms_; }
  /// Whether the exporter has changed any of the module's arrays.
  bool has_folded_arrays() const { return has_folded_arrays_ || has_lost_batch_norms_; }
  /// Whether an initializer of that name is an entry of a PyTorch module's state_dict.
  bool is_state(const std::string& name) const;
  /// All such entries, where the file lists them. It has no values for those that are never used.
  const std::set<std::string>& listed_state() const { return state_; }

 private:
  void read_signature(const std::string& text);
  void read_foldings(const Graph& graph);
  void find_frozen_norms(const Graph& graph);
  void find_transposes(const Graph& graph);
  bool is_made_up(const std::string& name) const;
  Evidence guess(const std::string& name, const Tensor& tensor) const;

  bool is_from_pytorch_;
  bool is_from_dynamo_ = false;
  bool has_initializers_ = false;
  bool merges_equal_arrays_ = true;
  bool has_lost_batch_norms_ = false;
  bool has_folded_arrays_ = false;
  std::set<std::string> state_;
  std::map<std::string, bool> is_parameter_;  ///< For all that PyTorch's signature lists.
  std::map<std::string, Provenance> known_;
};

}  // namespace trainer::onnx::importing

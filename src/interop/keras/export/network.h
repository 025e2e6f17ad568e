#pragma once

#include <nlohmann/json.hpp>

#include <map>
#include <optional>
#include <set>

#include "interop/keras/origin.h"
#include "interop/keras/outline.h"

namespace trainer::keras {

using Json = nlohmann::json;

/// {class_name, config}, with what else that version needs to find the class.
Json saved_object(const Version& version, const std::string& module, const std::string& type,
                  Json config);

/// A model's config under construction. A tensor is the JSON that Keras 3 saves for it.
class Network {
 public:
  struct Finished {
    Json saved;
    Outline outline;
  };

  explicit Network(Version version) : version_(std::move(version)) {}

  const Version& version() const { return version_; }

  /// Returns its name, which is `wanted` as far as Keras allows. An operation has no outline.
  std::string add_layer(const std::string& wanted, Json saved, std::optional<Outline> outline);
  Json add_input(const std::string& name, const Shape& sample);
  /// Returns the call's first output.
  Json call(const std::string& layer, Json arguments, Json keywords = Json::object());
  static Json other_output(Json tensor, std::size_t output);

  /// A Sequential if `prefers_chain` and the layers allow it, and else a Functional.
  Finished finish(const Origin& model, const std::vector<Json>& outputs) const;

 private:
  struct Node {
    std::size_t layer;
    Json arguments, keywords;
    std::vector<std::size_t> sources;  ///< Nodes.
  };
  struct Layer {
    Json saved;
    std::optional<Outline> outline;
    std::vector<std::size_t> nodes;
  };

  std::size_t node_of(const Json& tensor) const;
  void collect_sources(const Json& value, std::vector<std::size_t>& sources) const;
  bool is_chain(const std::vector<Json>& outputs) const;
  std::vector<std::size_t> in_keras_order(const std::vector<Json>& outputs) const;
  Json reference(const Json& tensor, bool is_end) const;
  Json keras_2_value(const Json& value) const;
  Json keras_2_argument(const Json& value, const Json& keywords) const;
  Json saved_node(const Node& node) const;
  Json saved_ends(const std::vector<Json>& tensors, const Names& keys) const;

  Version version_;
  std::vector<Layer> layers_;
  std::map<std::string, std::size_t> by_name_;
  std::vector<Node> nodes_;
  std::vector<Json> inputs_;
};

}  // namespace trainer::keras

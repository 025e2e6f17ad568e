#pragma once

// How the layers of a Functional model are connected, in Keras 2's spelling or Keras 3's.

#include <compare>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/config.h"

namespace trainer::keras {

/// One output of one call of a layer.
struct Reference {
  std::string layer;
  std::int64_t call = 0;
  std::int64_t output = 0;

  bool operator==(const Reference&) const = default;
};

/// A call's arguments as trees, whose tensors `as_reference` recognises.
struct Call {
  std::vector<Config> arguments;
  Config keywords = Config::map();
};

using LayerNames = std::set<std::string, std::less<>>;

/// An entry of `inbound_nodes`.
Call read_call(const Config& node, const LayerNames& layers);

/// An attention layer's call, with the query, the value, the key and the attention mask as its
/// arguments in that order, however they were passed.
Call in_attention_order(Call call);

/// `input_layers` or `output_layers`, flattened as Keras does it.
std::vector<Reference> read_ends(const Config& ends, const LayerNames& layers);

std::optional<Reference> as_reference(const Config& argument);

/// All tensors in the arguments and then in the keywords.
std::vector<Reference> references_in(const Call& call);

/// A map's entries in the order of their keys; a list's as they are.
std::vector<Config> in_flat_order(const Config& container);

}  // namespace trainer::keras

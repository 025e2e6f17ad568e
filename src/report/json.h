#pragma once

// For this folder's sources only: the library's header is heavy.

#include <nlohmann/json.hpp>

namespace trainer {

using Json = nlohmann::ordered_json;

/// A path or a host name need not be valid UTF-8.
inline std::string dump(const Json& document) {
  return document.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace trainer

#pragma once

#include <string>

#include "base/config.h"

namespace trainer {

/// Questions to the Python script that serves a run's data, and its answers: a line of JSON each,
/// over a socket that only this host and this user can reach.
class ScriptConnection {
 public:
  /// The name is in Linux's abstract namespace, so it leaves no file behind.
  explicit ScriptConnection(const std::string& name);
  ScriptConnection(const ScriptConnection&) = delete;
  ScriptConnection& operator=(const ScriptConnection&) = delete;
  ~ScriptConnection();

  /// Throws the error that the script answers with, if it does.
  Config ask(const std::string& question) const;

 private:
  int socket_;
};

}  // namespace trainer

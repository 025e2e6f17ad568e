#pragma once

#include "base/error.h"

namespace trainer {

/// One setting has a wrong value.
struct SettingError : InputError {
  SettingError(std::string setting, const std::string& cause, std::string remedy)
      : InputError(cause, std::move(remedy)), key(std::move(setting)) {}

  std::string key;
};

}  // namespace trainer

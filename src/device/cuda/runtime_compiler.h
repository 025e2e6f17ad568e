#pragma once

#include <string>

namespace trainer {

/// Such as "13.0".
std::string nvrtc_version();

/// NVRTC opens that library by its name alone, and fails unless the system knows its folder or it
/// is loaded already. cuDNN's engines need it too.
void load_nvrtc_builtins();

/// Machine code for a generated kernel's text. A driver that is older than NVRTC would refuse PTX.
/// It needs no card, and throws a RunError with the compiler's first complaint.
std::string compile_to_cubin(const std::string& text, int capability);

/// All that decides the result of `compile_to_cubin`.
std::string cubin_key(const std::string& text, int capability);

}  // namespace trainer

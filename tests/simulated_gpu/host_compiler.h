#pragma once

// Generated kernels are compiled for the host, with the sanitisers. Starting the compiler costs
// more than a kernel does, so many go into one library, and the libraries are cached on disk.

#include <string>
#include <vector>

namespace simulated_gpu {

struct Cubin {
  int architecture;
  std::string text;  ///< What follows the prelude.

  std::string image() const;
  static Cubin from_image(const char* image);

  // From the text.
  std::string name() const;
  unsigned most_threads() const;
  std::size_t parameter_count() const;  ///< All are pointers.
};

/// Runs the thread that threadIdx and blockIdx name.
using HostKernel = void (*)(void* const* arguments);

/// One for each. They stay valid for good.
std::vector<HostKernel> compile_for_host(const std::vector<const Cubin*>& cubins);

}  // namespace simulated_gpu

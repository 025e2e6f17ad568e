// The driver's functions for machine code that is loaded while the program runs.

#include <cuda.h>

#include <cstdlib>
#include <map>
#include <set>

#include "simulated_gpu/cards.h"
#include "simulated_gpu/host_compiler.h"
#include "simulated_gpu/kernel_language.h"
#include "simulated_gpu/settings.h"
#include "simulated_gpu/streams.h"

using namespace simulated_gpu;

// CUDA's header declares these, and leaves them opaque.
// NOLINTBEGIN(readability-identifier-naming)
struct CUfunc_st {
  int card;
  Cubin cubin;
  HostKernel code = nullptr;
};
struct CUmod_st {
  CUfunc_st function;
};
// NOLINTEND(readability-identifier-naming)

namespace {

std::set<CUfunction> loaded_functions;

void compile_loaded_functions() {
  std::vector<CUfunction> functions;
  std::vector<const Cubin*> cubins;
  for (CUfunction function : loaded_functions) {
    if (function->code == nullptr) cubins.push_back(&functions.emplace_back(function)->cubin);
  }
  const std::vector<HostKernel> code = compile_for_host(cubins);
  for (std::size_t f = 0; f < functions.size(); ++f) functions[f]->code = code[f];
}

CUresult load_module(CUmodule* module, const void* image) {
  forbid_during_capture("loading a module");
  Cubin cubin = Cubin::from_image(static_cast<const char*>(image));
  const int capability = capability_of(current_card());
  if (cubin.architecture / 10 != capability / 10 || cubin.architecture > capability) {
    return CUDA_ERROR_NO_BINARY_FOR_GPU;
  }
  const std::size_t result = cubin.text.rfind("[l] = ");
  if (settings().faults.wrong_kernels && result != std::string::npos) {
    cubin.text.insert(result + std::strlen("[l] = "), "1.25F * ");
  }
  *module = new CUmod_st{{current_card(), std::move(cubin)}};
  loaded_functions.insert(&(*module)->function);
  return CUDA_SUCCESS;
}

CUresult unload_module(CUmodule module) {
  synchronize_device("unloading a module");
  loaded_functions.erase(&module->function);
  delete module;
  return CUDA_SUCCESS;
}

CUresult get_module_function(CUfunction* function, CUmodule module, const char* name) {
  if (module->function.cubin.name() != name) return CUDA_ERROR_NOT_FOUND;
  *function = &module->function;
  return CUDA_SUCCESS;
}

CUresult launch_function(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                         unsigned block_x, unsigned block_y, unsigned block_z,
                         unsigned shared_bytes, CUstream stream, void** parameters, void** extra) {
  require(loaded_functions.contains(function), "a kernel that is not loaded");
  require_current(function->card, "a kernel");
  require(shared_bytes == 0 && extra == nullptr, "a kind of launch that is not modelled");
  require(block_x * block_y * block_z <= function->cubin.most_threads(),
          "a block beyond its kernel's bounds");
  std::vector<void*> arguments(function->cubin.parameter_count());
  for (std::size_t a = 0; a < arguments.size(); ++a) {
    arguments[a] = *static_cast<void**>(parameters[a]);
    if (arguments[a] != nullptr) require_on_device({"a kernel's pointer", arguments[a], 0}, 1);
  }
  if (settings().computes && function->code == nullptr) compile_loaded_functions();
  return static_cast<CUresult>(
      launch_threads({grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, stream,
                     [code = function->code, arguments] { code(arguments.data()); }));
}

/// The type is the one that CUDA's header gives the function.
template <class Function>
void* driver_address(Function* function) {
  return reinterpret_cast<void*>(function);
}

}  // namespace

#if CUDART_VERSION >= 13000
cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** address, unsigned /*version*/,
#else
cudaError_t cudaGetDriverEntryPoint(const char* name, void** address,
#endif
                                             unsigned long long /*flags*/,
                                             cudaDriverEntryPointQueryResult* found) {
  const std::map<std::string, void*> functions{
      {"cuModuleLoadData", driver_address<decltype(cuModuleLoadData)>(load_module)},
      {"cuModuleUnload", driver_address<decltype(cuModuleUnload)>(unload_module)},
      {"cuModuleGetFunction", driver_address<decltype(cuModuleGetFunction)>(get_module_function)},
      {"cuLaunchKernel", driver_address<decltype(cuLaunchKernel)>(launch_function)}};
  require(functions.contains(name), "a function of the driver that is not modelled");
  *address = functions.at(name);
  *found = cudaDriverEntryPointSuccess;
  return cudaSuccess;
}

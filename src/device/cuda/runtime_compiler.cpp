#include "device/cuda/runtime_compiler.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <nvrtc.h>

#include <algorithm>
#include <memory>

#include "base/files.h"
#include "base/text.h"
#include "device/codegen/kernel_source.h"

namespace trainer {
namespace {

/// A card runs the code of the earlier ones in its family, so NVRTC need not know the card itself.
int architecture_for(int capability) {
  int count = 0;
  nvrtcGetNumSupportedArchs(&count);
  std::vector<int> known(count);
  nvrtcGetSupportedArchs(known.data());
  constexpr int kEmbeddedOnly = 101;
  std::erase_if(known, [&](int other) {
    return other / 10 != capability / 10 || other > capability || other == kEmbeddedOnly;
  });
  return known.empty() ? capability : std::ranges::max(known);
}

Names nvrtc_options(int capability) {
  // Left to itself, the compiler would round a * b + c once in some kernels and twice in others.
  return {fmt::format("--gpu-architecture=sm_{}", architecture_for(capability)), "--std=c++17",
          "--fmad=false", "--device-as-default-execution-space", "--disable-warnings"};
}

void require_compiled(nvrtcResult status, nvrtcProgram program) {
  if (status == NVRTC_SUCCESS) return;
  std::size_t size = 0;
  std::string log;
  if (program != nullptr && nvrtcGetProgramLogSize(program, &size) == NVRTC_SUCCESS && size > 1) {
    log.resize(size);
    nvrtcGetProgramLog(program, log.data());
    log.resize(std::min(log.find('\n'), size - 1));
  }
  throw RunError(fmt::format("NVRTC {} cannot compile a kernel ({}).", nvrtc_version(),
                             log.empty() ? nvrtcGetErrorString(status) : log),
                 "Install an NVRTC that knows this card, and add its folder to LD_LIBRARY_PATH.");
}

}  // namespace

std::string nvrtc_version() {
  int major = 0, minor = 0;
  nvrtcVersion(&major, &minor);
  return fmt::format("{}.{}", major, minor);
}

void load_nvrtc_builtins() {
  Dl_info library{};
  if (dladdr(reinterpret_cast<void*>(nvrtcVersion), &library) == 0) return;
  const std::string name = "libnvrtc-builtins.so." + nvrtc_version();
  dlopen(Path(library.dli_fname).replace_filename(name).c_str(), RTLD_LAZY);
}

std::string compile_to_cubin(const std::string& text, int capability) {
  const char* prelude = kernel_prelude();
  nvrtcProgram program = nullptr;
  require_compiled(
      nvrtcCreateProgram(&program, text.c_str(), "fused.cu", 1, &prelude, &kPreludeName), nullptr);
  const std::unique_ptr<nvrtcProgram, decltype(&nvrtcDestroyProgram)> owner(&program,
                                                                            nvrtcDestroyProgram);

  const Names options = nvrtc_options(capability);
  std::vector<const char*> words;
  for (const std::string& option : options) words.push_back(option.c_str());
  require_compiled(nvrtcCompileProgram(program, static_cast<int>(words.size()), words.data()),
                   program);
  std::size_t size = 0;
  require_compiled(nvrtcGetCUBINSize(program, &size), program);
  std::string cubin(size, '\0');
  require_compiled(nvrtcGetCUBIN(program, cubin.data()), program);
  return cubin;
}

std::string cubin_key(const std::string& text, int capability) {
  static const std::uint64_t kPreludeHash = stable_hash(kernel_prelude());
  return fmt::format("NVRTC {} {} {:016x}\n{}", nvrtc_version(),
                     join(nvrtc_options(capability), " "), kPreludeHash, text);
}

}  // namespace trainer

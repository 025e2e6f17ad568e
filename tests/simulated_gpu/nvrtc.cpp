// A simulated CUBIN is the kernel's text. It is compiled only if it runs: see host_compiler.h.

#include <dlfcn.h>
#include <nvrtc.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <filesystem>

#include "base/text.h"
#include "device/codegen/kernel_source.h"
#include "simulated_gpu/host_compiler.h"
#include "simulated_gpu/settings.h"

using namespace simulated_gpu;

struct _nvrtcProgram {  // NOLINT(readability-identifier-naming): as NVRTC's header declares it.
  std::string prelude_name, prelude, text, cubin, log;
};

namespace {

constexpr std::array kNvrtcArchitectures{60, 61, 70, 75, 80, 86, 89, 90, 100, 120};

#define REAL(name) reinterpret_cast<decltype(&(name))>(dlsym(library, #name))

nvrtcResult compile_with_real_nvrtc(_nvrtcProgram& own, int count, const char* const* options) {
  dlopen(std::filesystem::path(REAL_NVRTC).replace_filename("libnvrtc-builtins.so").c_str(),
         RTLD_LAZY);
  void* library = dlopen(REAL_NVRTC, RTLD_LAZY);
  require(library != nullptr, "a compilation without NVRTC");
  const char *header = own.prelude.c_str(), *header_name = own.prelude_name.c_str();
  nvrtcProgram program = nullptr;
  REAL(nvrtcCreateProgram)(&program, own.text.c_str(), "kernel.cu", 1, &header, &header_name);
  const nvrtcResult result = REAL(nvrtcCompileProgram)(program, count, options);
  const bool has_code = result == NVRTC_SUCCESS;
  std::size_t size = 0;
  (has_code ? REAL(nvrtcGetCUBINSize) : REAL(nvrtcGetProgramLogSize))(program, &size);
  std::string& output = has_code ? own.cubin : own.log;
  output.resize(size);
  (has_code ? REAL(nvrtcGetCUBIN) : REAL(nvrtcGetProgramLog))(program, output.data());
  REAL(nvrtcDestroyProgram)(&program);
  return result;
}

#undef REAL

}  // namespace

/// A machine with faults has a version of its own, so that what the product has cached about a
/// sound one does not hide them, nor the other way round.
nvrtcResult nvrtcVersion(int* major, int* minor) {
  const auto faults = trainer::environment("SIMULATED_FAULTS");
  *major = 13;
  *minor = faults ? static_cast<int>(trainer::stable_hash(*faults) % 1000000) + 1 : 0;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetNumSupportedArchs(int* count) {
  *count = kNvrtcArchitectures.size();
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetSupportedArchs(int* architectures) {
  std::ranges::copy(kNvrtcArchitectures, architectures);
  return NVRTC_SUCCESS;
}

const char* nvrtcGetErrorString(nvrtcResult /*result*/) { return "a simulated error"; }

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* text, const char* /*name*/,
                               int header_count, const char* const* headers,
                               const char* const* header_names) {
  require(header_count == 1 && std::strcmp(headers[0], trainer::kernel_prelude()) == 0,
          "a kernel with other headers than the prelude, which is not modelled");
  const std::string include = std::string("#include \"") + header_names[0] + "\"\n";
  require(std::string_view(text).starts_with(include),
          "a kernel that does not begin with its header");
  *program = new _nvrtcProgram{header_names[0], headers[0], text};
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) {
  delete *program;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char* const* options) {
  if (settings().has_real_nvrtc) return compile_with_real_nvrtc(*program, count, options);
  const trainer::Names words(options, options + count);
  require(std::ranges::count(words, "--fmad=false") == 1,
          "contracted arithmetic, which is not modelled");
  const auto target = std::ranges::find_if(
      words, [](const std::string& word) { return word.starts_with("--gpu-architecture=sm_"); });
  require(target != words.end(), "a compilation that gives no machine code");
  const int architecture = std::stoi(trainer::split(*target, '_').back());
  if (settings().faults.nvrtc_fails || std::ranges::count(kNvrtcArchitectures, architecture) == 0) {
    program->log = "nvrtc: error: invalid value for --gpu-architecture (-arch)\n";
    return NVRTC_ERROR_INVALID_OPTION;
  }
  trace("compilation");
  program->cubin = Cubin{architecture, program->text.substr(program->text.find('\n') + 1)}.image();
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, std::size_t* size) {
  *size = program->log.size() + 1;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char* log) {
  std::memcpy(log, program->log.c_str(), program->log.size() + 1);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, std::size_t* size) {
  *size = program->cubin.size();
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* cubin) {
  std::ranges::copy(program->cubin, cubin);
  return NVRTC_SUCCESS;
}

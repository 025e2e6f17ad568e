#include "simulated_gpu/host_compiler.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <map>

#include "base/text.h"
#include "device/codegen/kernel_source.h"
#include "device/kernel_cache.h"
#include "simulated_gpu/kernel_language.h"
#include "simulated_gpu/settings.h"

namespace simulated_gpu {
namespace {

using trainer::Names;
using trainer::Path;

/// kernel_language.h for a library, with no header to parse. `Calls` is `LanguageCalls` below.
constexpr const char* kLibraryLanguage = R"(
#define __device__
#define __global__ static
#define __shared__ static
#define __forceinline__ inline
#define __launch_bounds__(...)
#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")
#define memcpy __builtin_memcpy
extern "C" {
float fabsf(float), sqrtf(float), sinf(float), cosf(float), floorf(float), ceilf(float);
float nearbyintf(float), powf(float, float), copysignf(float, float), ldexpf(float, int);
int ilogbf(float);
}
struct Index { unsigned x, y, z; };
struct Calls {
  const Index *thread, *block, *size;
  void (*barrier)();
  float (*shuffle)(unsigned, float, int, int, int);
  unsigned (*increment)(unsigned*, unsigned);
  void (*fence)();
};
[[gnu::visibility("default")]] const Calls* calls;
#define threadIdx (*calls->thread)
#define blockIdx (*calls->block)
#define blockDim (*calls->size)
#define __syncthreads calls->barrier
#define __shfl_xor_sync(mask, value, bits) calls->shuffle(mask, value, bits, 32, __LINE__)
#define atomicInc calls->increment
#define __threadfence calls->fence
struct Argument {
  void* pointer;
  template <class T> operator T*() const { return static_cast<T*>(pointer); }
};
)";

struct LanguageCalls {
  const void *thread = &threadIdx, *block = &blockIdx, *size = &blockDim;
  void (*barrier)() = __syncthreads;
  float (*shuffle)(unsigned, float, int, int, int) = __shfl_xor_sync<float>;
  unsigned (*increment)(unsigned*, unsigned) = atomicInc;
  void (*fence)() = __threadfence;
};

/// The program has the sanitisers' and C's libraries loaded already, and linking them takes long.
/// The two checks that are left out add little to the rest, and are slow to compile.
constexpr const char* kCompilerFlags =
    "-std=c++17 -O0 -w -pipe -shared -fPIC -nostdlib -fvisibility=hidden -fno-exceptions "
    "-fno-strict-aliasing -ffp-contract=off -fsanitize=address,undefined -fno-sanitize-recover=all "
    "-fno-sanitize=pointer-overflow -fno-sanitize-address-use-after-scope";

std::uint64_t hash_of(const std::string& text) {
  static const std::uint64_t kCommon =
      trainer::stable_hash(trainer::join({SIMULATED_COMPILER, __VERSION__, kCompilerFlags,
                                          kLibraryLanguage, trainer::kernel_prelude()}));
  return trainer::stable_hash(text, kCommon);
}

std::string symbol_of(const Cubin& cubin) {
  return fmt::format("run_{:016x}", hash_of(cubin.text));
}

/// The whole text of one library.
std::string library_source(const std::map<std::string, const Cubin*>& by_symbol) {
  std::string source = std::string(kLibraryLanguage) + trainer::kernel_prelude();
  for (const auto& [symbol, cubin] : by_symbol) {
    Names arguments;
    while (arguments.size() < cubin->parameter_count()) {
      arguments.push_back(fmt::format("Argument{{a[{}]}}", arguments.size()));
    }
    std::string text = cubin->text;
    text.erase(text.find("extern \"C\""), std::strlen("extern \"C\""));
    source += fmt::format(
        "namespace in_{0} {{\n{1}extern \"C\" [[gnu::visibility(\"default\")]] void {0}(void* "
        "const* a) "
        "{{ {2}({3}); }}\n}}\n",
        symbol, text, cubin->name(), trainer::join(arguments));
  }
  return source;
}

/// It is never closed, because the loader knows a library by its path.
Path file_in_memory(const std::string& contents) {
  const int file = memfd_create("generated kernels", 0);
  require(write(file, contents.data(), contents.size()) == std::ssize(contents),
          "more kernels than the host has files for");
  return fmt::format("/proc/self/fd/{}", file);
}

std::string run_compiler(const std::string& source) {
  std::string folder = std::filesystem::temp_directory_path() / "simulated-kernels-XXXXXX";
  require(mkdtemp(folder.data()) != nullptr, "kernels without a temporary folder");
  const Path input = Path(folder) / "kernels.cpp", output = Path(folder) / "kernels.so";
  trainer::File::create(input).write(source);
  Names words = trainer::split(kCompilerFlags, ' ');
  words.insert(words.begin(), {SIMULATED_COMPILER, input, "-o", output});
  std::vector<char*> pointers;
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  pid_t child = 0;
  int status = 0;
  if (posix_spawn(&child, pointers[0], nullptr, nullptr, pointers.data(), environ) != 0 ||
      waitpid(child, &status, 0) != child || status != 0) {
    refuse("kernels that do not compile, in " + input.string());
  }
  std::string library = trainer::File::open(output).head(SIZE_MAX);
  std::filesystem::remove_all(folder);
  return library;
}

/// While it lives, other ranks that need the same library wait for it.
class CompilerLock {
 public:
  explicit CompilerLock(const std::string& key)
      : file_(open((trainer::KernelCache::default_folder() / "simulated.lock").c_str(),
                   O_RDWR | O_CREAT | O_CLOEXEC, 0600)) {
    const flock range{F_WRLCK, SEEK_SET, static_cast<off_t>(trainer::stable_hash(key) >> 40U), 1};
    fcntl(file_, F_SETLKW, &range);
  }
  CompilerLock(const CompilerLock&) = delete;
  CompilerLock& operator=(const CompilerLock&) = delete;
  ~CompilerLock() { close(file_); }

 private:
  int file_;
};

/// Null if the cache has lost it.
void* open_library(const std::string& key,
                   const std::optional<std::string>& contents = std::nullopt) {
  static const LanguageCalls kCalls;
  static std::map<std::string, void*> libraries;
  if (libraries.contains(key)) return libraries.at(key);
  const std::optional<std::string> library = contents ? contents : trainer::KernelCache().find(key);
  if (!library) return nullptr;
  void* handle = dlopen(file_in_memory(*library).c_str(), RTLD_NOW);
  if (handle == nullptr) refuse(fmt::format("kernels that do not load ({})", dlerror()));
  *static_cast<const LanguageCalls**>(dlsym(handle, "calls")) = &kCalls;
  return libraries[key] = handle;
}

}  // namespace

std::string Cubin::image() const { return fmt::format("{}\n{}{}", architecture, text, '\0'); }

Cubin Cubin::from_image(const char* image) {
  const std::string whole = image;
  require(whole.find("__global__") != std::string::npos, "a module that is not a CUBIN");
  return {std::stoi(whole), whole.substr(whole.find('\n') + 1)};
}

// A kernel's head is `... __launch_bounds__(N)`, and then `name(parameters) {` on the next line.

unsigned Cubin::most_threads() const {
  return std::stoi(text.substr(text.find('(', text.find("__launch_bounds__")) + 1));
}

std::string Cubin::name() const {
  const std::size_t start = text.find('\n', text.find("__launch_bounds__")) + 1;
  return text.substr(start, text.find('(', start) - start);
}

std::size_t Cubin::parameter_count() const {
  const std::size_t start = text.find(name());
  return std::ranges::count(text.substr(start, text.find(')', start) - start), '*');
}

std::vector<HostKernel> compile_for_host(const std::vector<const Cubin*>& cubins) {
  // A kernel's entry in the cache is the key of a library that has it.
  trainer::KernelCache cache;
  std::map<std::string, void*> libraries;
  std::map<std::string, const Cubin*> missing;
  Names symbols;
  for (const Cubin* cubin : cubins) {
    const std::string& symbol = symbols.emplace_back(symbol_of(*cubin));
    const std::optional<std::string> key = cache.find(symbol);
    libraries[symbol] = key ? open_library(*key) : nullptr;
    if (libraries[symbol] == nullptr) missing[symbol] = cubin;
  }
  if (!missing.empty()) {
    const std::string source = library_source(missing);
    const std::string key = fmt::format("library {:016x}", hash_of(source));
    const CompilerLock lock(key);
    void* library = open_library(key);
    if (library == nullptr) {
      const std::string contents = run_compiler(source);
      cache.keep(key, contents);
      library = open_library(key, contents);
    }
    for (const auto& [symbol, cubin] : missing) {
      cache.keep(symbol, key);
      libraries[symbol] = library;
    }
  }
  std::vector<HostKernel> kernels;
  for (const std::string& symbol : symbols) {
    kernels.push_back(reinterpret_cast<HostKernel>(dlsym(libraries.at(symbol), symbol.c_str())));
  }
  return kernels;
}

}  // namespace simulated_gpu

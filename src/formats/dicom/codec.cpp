#include "formats/dicom/codec.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <csetjmp>
#include <cstdio>
#include <cstdlib>

#include "base/error.h"

namespace trainer {
namespace {

thread_local std::jmp_buf* way_out_of_gdcm = nullptr;

/// Leaves `result` as it is if the call fails.
template <class Result, class Call>
void call_gdcm(const Call& call, Result& result) {
  std::jmp_buf here;
  way_out_of_gdcm = &here;
  try {
    if (setjmp(here) == 0) result = call();
  } catch (...) {  // It also throws plain strings.
    result.reset();
  }
  way_out_of_gdcm = nullptr;
}

class GuardedCodec : public DicomCodec {
 public:
  GuardedCodec() {
    void* module = dlopen(module_path("libtrainer_dicom.so").c_str(), RTLD_NOW);
    void* entry = module ? dlsym(module, "trainer_dicom_codec") : nullptr;
    if (entry == nullptr) {
      throw RunError(fmt::format("the module that reads DICOM cannot be loaded ({}).", dlerror()),
                     "Install trainer again, with GDCM.");
    }
    inner_ = reinterpret_cast<decltype(&trainer_dicom_codec)>(entry)();
  }

  std::optional<DicomHeader> read_header(std::istream& stream) const override {
    std::optional<DicomHeader> header;
    call_gdcm([&] { return inner_->read_header(stream); }, header);
    return header;
  }

  std::optional<DicomPixels> read_pixels(std::string_view file, std::int64_t count) const override {
    std::optional<DicomPixels> pixels;
    call_gdcm([&] { return inner_->read_pixels(file, count); }, pixels);
    return pixels;
  }

 private:
  const DicomCodec* inner_ = nullptr;
};

}  // namespace

const DicomCodec& dicom_codec() {
  static const GuardedCodec kCodec;
  return kCodec;
}

}  // namespace trainer

// Distributions build GDCM with its assertions on, and it checks files with them. This takes the
// place of the C library's handler, so that a bad file is named and does not end the job. It may
// not throw, so it jumps, as the handlers for libjpeg and libpng do.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-*)
extern "C" [[gnu::visibility("default")]] void __assert_fail(const char* assertion,
                                                             const char* file, unsigned line,
                                                             const char* /*function*/) noexcept {
  if (trainer::way_out_of_gdcm) std::longjmp(*trainer::way_out_of_gdcm, 1);
  std::fprintf(stderr, "%s:%u: the assertion '%s' failed.\n", file, line, assertion);
  std::abort();
}
// NOLINTEND(bugprone-reserved-identifier, readability-*)

#pragma once

#include <random>

#include "base/error.h"
#include "data/sources/source.h"
#include "formats/zip.h"
#include "support/run_test.h"

namespace trainer::testing {

/// A test of reading files, in a folder of its own.
class SourceTest : public RunTest {
 public:
  SourceTest() { options.cache_folder = path("cache"); }

  /// Of tests/formats/make_samples.py, into arrays/ and images/. Returns their names.
  Names unpack_samples() const {
    const ZipArchive samples(source_file("tests/formats/samples.zip"));
    Names names;
    for (const ZipArchive::Entry& entry : samples.entries()) {
      write(names.emplace_back(entry.name), samples.read(entry.name, entry.size));
    }
    return names;
  }

  Source open(const std::string& name) const { return open_source(path(name), options); }

  static std::vector<float> values_of(const Sample& sample) {
    std::vector<float> values(sample.size());
    sample.to_floats(values.data());
    return values;
  }

  /// All samples of one array, one after another.
  static std::vector<float> values_of(const Source& source, const std::string& array) {
    const ArrayEntry* entry = source.find(array);
    if (entry == nullptr) throw InputError(source.path.string() + " has no " + array, "");
    const std::unique_ptr<Array> opened = entry->open();
    std::vector<float> all;
    Sample sample;
    for (std::int64_t index = 0; index < entry->shape[0]; ++index) {
      opened->read(index, {}, sample);
      all.resize(all.size() + sample.size());
      sample.to_floats(all.data() + all.size() - sample.size());
    }
    return all;
  }

  std::vector<float> values(const std::string& name, const std::string& array = "x") const {
    return values_of(open(name), array);
  }

  std::string refusal_for(const std::string& name, const std::string& array = "x") const {
    return refusal_of([&] { values(name, array); });
  }

  /// With a few bytes changed, mostly in the header, and sometimes cut short.
  std::string damaged(std::string bytes) {
    for (unsigned changes = 1 + random() % 3; changes > 0; --changes) {
      bytes[random() % std::min<std::size_t>(bytes.size(), random() % 2 == 0 ? 64 : SIZE_MAX)] =
          static_cast<char>(random());
    }
    if (random() % 3 == 0) bytes.resize(random() % bytes.size());
    return bytes;
  }

  SourceOptions options;
  std::mt19937 random{1};
};

}  // namespace trainer::testing

#pragma once

#include <set>

#include "data/survey.h"
#include "formats/yaml.h"
#include "support/source_test.h"

namespace trainer::testing {

/// A test on the data sets of tests/data/make_image_sets.py.
class ImageSetTest : public SourceTest {
 public:
  /// Unpacks all whose names start so. Returns what lies directly in that folder, by whole names.
  std::set<std::string> unpack(const std::string& prefix) const {
    const ZipArchive sets(source_file("tests/data/image_sets.zip"));
    std::set<std::string> names;
    for (const ZipArchive::Entry& entry : sets.entries()) {
      if (!entry.name.starts_with(prefix)) continue;
      write(entry.name, sets.read(entry.name, entry.size));
      names.insert(entry.name.substr(0, entry.name.find('/', prefix.size())));
    }
    return names;
  }

  /// With all checks that come before the first step. `settings` are lines of a job file.
  ArrayDataset checked(const std::string& name, DataNeeds needs,
                       const std::string& settings = "{}") {
    options.images = ImageSettings::parse(parse_yaml(settings, "job.yaml"));
    options.target_count = needs.targets.size();
    needs.has_spatial_output = !needs.targets.empty();
    needs.cache.folder = options.cache_folder;
    ArrayDataset data(open(name), std::move(needs));
    check_targets(data, {});
    return data;
  }

  /// All samples, one after another, with `gap` in place of NaN.
  static std::vector<float> all_of(const Column& column, float gap = -1) {
    std::vector<float> all;
    Scratch scratch;
    for (std::int64_t index = 0; index < column.entry().shape[0]; ++index) {
      column.read(index, scratch);
      for (const float value : values_of(scratch.sample)) {
        all.push_back(std::isnan(value) ? gap : value);
      }
    }
    return all;
  }

  /// What a refusal wants typed after --labels.
  static std::string labels_in(const std::string& message) {
    const std::size_t first = message.find("--labels '{");
    if (first == std::string::npos) return "no line in: " + message;
    const std::size_t brace = message.find('{', first);
    return message.substr(brace, message.find("}'", brace) + 1 - brace);
  }
};

}  // namespace trainer::testing

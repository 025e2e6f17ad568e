#include "data/scan_settings.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace trainer {

ScanSettings ScanSettings::parse(const Config& settings) {
  ScanSettings scans{IntensityRule::parse(settings)};
  const Config* given = settings.find("spacing");
  if (!given || given->text == "none") return scans;
  for (const std::string& word : given->names()) {
    scans.spacing.push_back(parse_number(word).value_or(0));
  }
  if (scans.spacing.empty() || scans.spacing.size() > 3 || std::ranges::min(scans.spacing) <= 0) {
    given->refuse("the size of a voxel in millimetres, such as 1.5 or [0.8, 0.8, 3]");
  }
  return scans;
}

std::string ScanSettings::in_words() const {
  std::string words = intensity.in_words();
  if (spacing.empty()) return words;
  return fmt::format("{}{}resampled to {} mm", words, words.empty() ? "" : ", then ",
                     fmt::join(spacing, " x "));
}

}  // namespace trainer

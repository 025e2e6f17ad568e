#include "data/masks/labels.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>

#include "base/error.h"
#include "formats/yaml.h"

namespace trainer {
namespace {

constexpr std::uint32_t kFirstColourBits = 0x60000000;  // Of the float 2^65.
constexpr std::size_t kMostLabelEntries = 4096;
constexpr const char* kIgnoreWord = "ignore";
constexpr const char* kLabelsExample =
    R"(Write it as '{0: background, 128: liver, "#ff0000": tumour, 255: ignore}'.)";

std::optional<MaskLabels::Entry> parse_label_key(const std::string& key) {
  if (key.starts_with('#')) {
    std::uint32_t bits = 0;
    const char* end = key.data() + key.size();
    if (key.size() != 7 || std::from_chars(key.data() + 1, end, bits, 16).ptr != end) return {};
    const auto byte = [&](unsigned shift) { return static_cast<std::uint8_t>(bits >> shift); };
    const float value = mask_value_of({byte(16), byte(8), byte(0)});
    return MaskLabels::Entry{value, value, 0, true};
  }
  constexpr double kLargest = 1e12;
  const std::size_t dots = key.find("..");
  const std::optional<double> low = parse_number(key.substr(0, dots));
  const auto high = dots == std::string::npos ? low : parse_number(key.substr(dots + 2));
  if (!low || !high || *low > *high || *low < -kLargest || *high > kLargest) return {};
  return MaskLabels::Entry{static_cast<float>(*low), static_cast<float>(*high)};
}

std::string format_rgb(const Rgb& colour) { return fmt::format("#{:02x}", fmt::join(colour, "")); }

std::string format_label_key(const MaskLabels::Entry& entry) {
  if (entry.low != entry.high) return fmt::format("{}..{}", entry.low, entry.high);
  if (!entry.is_colour || colour_of(entry.low)) return format_mask_value(entry.low);
  const auto grey = static_cast<std::uint8_t>(entry.low);
  return format_rgb({grey, grey, grey});
}

/// Masks hold long runs of one value, so the list is searched only where the value changes.
template <class From, class To>
std::optional<float> look_up_labels(const MaskLabels& labels, std::span<const From> values,
                                    float missing, To* to) {
  float last = NAN, number = NAN;
  for (const float value : values) {
    if (value != last) {
      const std::optional<int> found = labels.find(value);
      if (!found && value != missing && !std::isnan(value)) return value;
      number = found && *found != MaskLabels::kIgnored ? static_cast<float>(*found) : NAN;
      last = value;
    }
    *to++ = static_cast<To>(number);
  }
  return std::nullopt;
}

}  // namespace

float mask_value_of(const Rgb& colour) {
  const auto [red, green, blue] = colour;
  if (red == green && red == blue) return red;
  return std::bit_cast<float>(kFirstColourBits + red * 65536U + green * 256U + blue);
}

std::optional<Rgb> colour_of(float mask_value) {
  const std::uint32_t bits = std::bit_cast<std::uint32_t>(mask_value) - kFirstColourBits;
  if (bits >> 24U != 0) return std::nullopt;
  const auto byte = [&](unsigned shift) { return static_cast<std::uint8_t>(bits >> shift); };
  return Rgb{byte(16), byte(8), byte(0)};
}

std::string format_mask_value(float value) {
  const std::optional<Rgb> colour = colour_of(value);
  return colour ? format_rgb(*colour) : fmt::to_string(value);
}

MaskLabels MaskLabels::parse(const Config* setting) {
  MaskLabels labels;
  if (setting == nullptr) return labels;
  if (!setting->is_map() || setting->items.size() > kMostLabelEntries) {
    setting->refuse(fmt::format("a map from at most {} values or colours to the names of classes",
                                with_commas(kMostLabelEntries)),
                    kLabelsExample);
  }
  for (const Config& item : setting->items) {
    const auto refusal = [&](const char* flaw, const char* remedy) {
      return InputError(
          fmt::format("{} has {}, {}.", setting->subject(), in_quotes(item.key), flaw), remedy);
    };
    const std::optional<Entry> entry = parse_label_key(item.key);
    if (!entry) throw refusal("which is no number, range or colour", kLabelsExample);
    if (!item.is_scalar() || item.text.empty()) throw refusal("without a name", kLabelsExample);
    for (const Entry& other : labels.entries) {
      if (entry->high < other.low || entry->low > other.high) continue;
      throw refusal("which an earlier entry covers", "List each value once.");
    }
    labels.add(*entry, item.text);
  }
  if (labels.classes.empty()) setting->refuse("a map with at least one class", kLabelsExample);
  return labels;
}

void MaskLabels::add(Entry entry, const std::string& name) {
  entry.number = static_cast<int>(std::ranges::find(classes, name) - classes.begin());
  if (lower_case(name) == kIgnoreWord) entry.number = kIgnored;
  if (entry.number == std::ssize(classes)) classes.push_back(name);
  entries.push_back(entry);
}

Config MaskLabels::to_config() const {
  Config config = Config::map();
  for (const Entry& entry : entries) {
    config.set(format_label_key(entry),
               Config::scalar(entry.number == kIgnored ? kIgnoreWord : classes[entry.number]));
  }
  return config;
}

std::string MaskLabels::to_flag_value() const {
  Config setting = Config::map();
  setting.set("labels", to_config());
  const std::string line = to_yaml(setting);
  return line.substr(line.find('{'), line.rfind('}') + 1 - line.find('{'));
}

bool MaskLabels::has_colours() const { return std::ranges::any_of(entries, &Entry::is_colour); }

bool MaskLabels::has_ignored() const {
  return std::ranges::count(entries, kIgnored, &Entry::number) > 0;
}

std::optional<int> MaskLabels::find(float value) const {
  for (const Entry& entry : entries) {
    if (value >= entry.low && value <= entry.high) return entry.number;
  }
  return std::nullopt;
}

std::optional<float> MaskLabels::value_of(const std::string& name) const {
  const auto number = std::ranges::find(classes, name) - classes.begin();
  const auto entry = std::ranges::find(entries, number, &Entry::number);
  if (entry == entries.end()) return std::nullopt;
  return entry->low == 0 ? 0 : entry->high;
}

std::optional<float> MaskLabels::apply(Sample& mask) const {
  std::optional<float> missing = mask.missing;
  // GIS programs tag a mask's background as "no data", so that it is drawn transparent.
  if (missing && (*missing == 0 || find(*missing))) missing.reset();
  const bool has_gaps = missing || has_ignored();
  const bool stays_bytes = mask.holds_bytes() && !has_gaps && classes.size() <= 256;
  Sample numbers;
  const std::optional<float> stray = mask.visit([&](auto values) {
    return stays_bytes ? look_up_labels(*this, values, NAN, numbers.make_bytes(mask.shape()).data())
                       : look_up_labels(*this, values, missing.value_or(NAN),
                                        numbers.make_floats(mask.shape()).data());
  });
  if (has_gaps) numbers.missing = NAN;
  mask = std::move(numbers);
  return stray;
}

}  // namespace trainer

#include "data/masks/proposal.h"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <map>
#include <mutex>

#include "base/error.h"
#include "data/loader/loader.h"
#include "data/sources/spread.h"

namespace trainer {
namespace {

constexpr std::size_t kMostMaskValues = 4096;

void gather_values(const Sample& mask, std::set<float>& found) {
  mask.visit([&](auto values) {
    float last = NAN;
    for (const float value : values) {
      if (value == last || std::isnan(value) || (value == mask.missing && value != 0)) continue;
      found.insert(last = value);
      if (found.size() > kMostMaskValues) return;
    }
  });
}

/// The usual marks for pixels without a label.
bool is_void_value(float value) { return value == 255 || value == 65535 || value < 0; }

class Proposal {
 public:
  explicit Proposal(const MaskRule& rule) : rule_(rule), room_(std::max<int>(rule.classes, 2)) {}

  /// In the order of the values. Known names are used first.
  void list(const std::set<float>& values, const Names& names) {
    std::vector<float> rest = plain_classes(values);
    const auto is_number = [&](float value) {
      return value >= 0 && value < static_cast<float>(room_);
    };
    const bool are_numbers = rest.size() > 1 && std::ranges::all_of(rest, is_number);
    if (are_numbers) {
      rest.resize(room_);
      for (int number = 0; number < room_; ++number) rest[number] = static_cast<float>(number);
    }
    // Beside class numbers, white marks what has no label. Beside greys, it is one more class.
    constexpr float kDarkestGrey = 32;
    const bool has_greys = !rest.empty() && rest.back() >= kDarkestGrey;
    const bool is_white_a_class =
        !are_numbers && (std::ssize(rest) < room_ || (room_ == 2 && has_greys));
    for (const float white : {255.0F, 65535.0F}) {
      if (!values.contains(white) || is_ignored(white)) continue;
      if (is_white_a_class) rest.push_back(white);
      is_crowded |= !is_white_a_class && !are_numbers;
    }
    std::ranges::sort(rest);
    has_colours_ = !rest.empty() && colour_of(rest.back());
    for (const float value : rest) add(value, names);
    for (const float value : values) {
      if (!labels.find(value)) labels.add({value, value}, "ignore");
    }
  }

  void extend(const MaskLabels& given, const std::set<float>& values) {
    has_colours_ = given.has_colours();
    if (values.contains(0) && !given.find(0) && std::ssize(given.classes) < room_) add(0, {});
    for (const MaskLabels::Entry& entry : given.entries) {
      labels.add(entry,
                 entry.number == MaskLabels::kIgnored ? "ignore" : given.classes[entry.number]);
    }
    for (const float value : values) {
      if (labels.find(value)) continue;
      if (is_void_value(value) && std::ssize(labels.classes) >= room_) {
        labels.add({value, value}, "ignore");
      } else {
        add(value, {});
      }
    }
  }

  MaskLabels labels;
  bool is_crowded = false;  ///< Some values have no class of their own.

 private:
  bool is_ignored(float value) const {
    return rule_.ignored && value == static_cast<float>(*rule_.ignored);
  }

  /// The values that surely are classes.
  std::vector<float> plain_classes(const std::set<float>& values) const {
    std::vector<float> rest;
    for (const float value : values) {
      if (!is_void_value(value)) rest.push_back(value);
    }
    // In a mask of -1 and 1, the first is the background.
    const float least = *values.begin();
    const bool is_signed = values.size() == 2 && least < 0 && rest.size() == 1 && rest[0] > 0;
    if (is_signed && !is_ignored(least)) rest.insert(rest.begin(), least);
    return rest;
  }

  void add(float value, const Names& names) {
    const std::size_t number = labels.classes.size();
    std::string name = number < names.size() ? names[number] : fmt::format("class_{}", number);
    if (number == 0 && value == 0 && names.empty()) name = "background";
    if (std::ssize(labels.classes) >= room_ && rule_.classes > 0) {
      name = room_ == 2 ? labels.classes[1] : "ignore";
      is_crowded = true;
    }
    const bool is_grey = value >= 0 && value <= 255 && value == std::floor(value);
    labels.add({value, value, 0, colour_of(value) || (has_colours_ && is_grey)}, name);
  }

  const MaskRule& rule_;
  int room_;
  bool has_colours_ = false;
};

std::string labels_flag(const MaskLabels& labels) {
  return "--labels " + shell_word(labels.to_flag_value());
}

std::string remedy_for_many(const std::set<float>& values, const MaskRule& rule) {
  const float least = *values.begin(), most = *values.rbegin();
  const bool are_whole = std::ranges::all_of(values, [](float v) { return v == std::floor(v); });
  if (rule.classes != 2 || colour_of(most) || !are_whole || least < 0) {
    return "The masks have too many values to be classes. Export them again without smoothing; or "
           "if they are pictures, pass --output-kind image, with a loss such as mse.";
  }
  const float first = most == 255 ? 128 : 1;
  MaskLabels labels;
  labels.add({0, first - 1}, "background");
  labels.add({first, most == 255 ? most : std::max(most, 65535.0F)}, "object");
  return fmt::format(
      "The masks have many values. If they are pictures, pass --output-kind image. To make two "
      "classes of them, pass {}.",
      labels_flag(labels));
}

}  // namespace

std::set<float> values_in_masks(const Array& masks, std::int64_t count, const ReadHint& hint,
                                int threads) {
  constexpr std::int64_t kMostMasks = 1 << 20, kMostValuesRead = std::int64_t{1} << 31;
  const std::vector<std::int64_t> indices = spread_over(count, kMostMasks);
  std::set<float> all;
  std::map<std::int64_t, InputError> failures;
  std::int64_t values_read = 0;
  std::mutex mutex;
  std::atomic<bool> is_enough = false;
  const auto look = [&](std::int64_t i, Scratch& scratch) {
    if (is_enough) return;
    std::set<float> own;
    try {
      masks.read(indices[i], hint, scratch.sample);
      gather_values(scratch.sample, own);
    } catch (const InputError& error) {
      const std::scoped_lock lock(mutex);
      failures.emplace(indices[i], error);
      return;
    }
    const std::scoped_lock lock(mutex);
    all.merge(own);
    values_read += std::ssize(scratch.sample);
    is_enough = all.size() > kMostMaskValues || values_read > kMostValuesRead;
  };
  scan(std::ssize(indices), threads, look, [](std::int64_t) {});
  if (4 * failures.size() > indices.size()) throw InputError(failures.begin()->second);
  return all;
}

std::string propose_labels(const std::set<float>& values, const MaskRule& rule,
                           const MaskLabels& given) {
  const auto is_new = [&](float value) { return !given.find(value); };
  const auto is_fraction = [](float value) {
    return value != std::floor(value) || std::isinf(value);
  };
  const std::int64_t most = std::max<std::int64_t>(40, 2 * rule.classes);
  if (std::ranges::count_if(values, is_new) > most ||
      std::ranges::count_if(values, is_fraction) > rule.classes) {
    return remedy_for_many(values, rule);
  }
  // Labels that came with the model may be those of masks that were saved otherwise.
  const bool are_foreign =
      std::ssize(values) <= std::ssize(given.classes) + 1 &&
      std::ranges::count_if(values, is_new) >= std::max<std::int64_t>(std::ssize(values) - 1, 1) &&
      std::ssize(values) >= std::ssize(given.classes) && given.classes.size() > 1 &&
      std::ranges::none_of(given.entries, [&](const MaskLabels::Entry& entry) {
        return entry.low != 0 && entry.number != MaskLabels::kIgnored && values.contains(entry.low);
      });
  Proposal proposal(rule);
  if (given.empty() || are_foreign) {
    proposal.list(values, given.classes);
  } else {
    proposal.extend(given, values);
  }
  constexpr std::size_t kFewestShades = 16;
  const bool may_be_pictures = proposal.is_crowded && values.size() > kFewestShades;
  return fmt::format(
      "{}{}Say what each value is, in the order of the classes and with names of your own: {}.",
      proposal.is_crowded
          ? fmt::format("The masks have {} values for {} classes, so the last layer "
                        "may need more outputs. ",
                        values.size(), rule.classes)
          : "",
      may_be_pictures ? "If they are pictures, pass --output-kind image. " : "",
      labels_flag(proposal.labels));
}

}  // namespace trainer

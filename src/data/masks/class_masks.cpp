#include "data/masks/class_masks.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <mutex>

#include "base/error.h"
#include "data/masks/proposal.h"
#include "data/sources/wrapped_array.h"

namespace trainer {
namespace {

class ClassMasks : public WrappedArray {
 public:
  ClassMasks(const ArrayEntry& entry, const MaskRule& rule, MaskLabels labels, Path source,
             int threads)
      : WrappedArray(entry),
        name_(entry.name),
        count_(entry.shape[0]),
        rule_(rule),
        labels_(std::move(labels)),
        source_(std::move(source)),
        threads_(threads) {}

  void read(std::int64_t index, const ReadHint& hint, Sample& sample) const override {
    inner().read(index, hint, sample);
    interpret(index, hint, sample);
  }

  bool read_patch(std::int64_t index, const Patch& patch, Sample& sample) const override {
    if (!inner().read_patch(index, patch, sample)) return false;
    interpret(index, {}, sample);
    return true;
  }

  std::uint64_t decoding_bytes(std::int64_t index, std::uint64_t decoded) const override {
    return std::max(inner().decoding_bytes(index, decoded), labels_.empty() ? 0 : 2 * decoded);
  }

 private:
  void interpret(std::int64_t index, const ReadHint& hint, Sample& sample) const {
    const auto stray = labels_.empty() ? rule_.stray_in(sample) : labels_.apply(sample);
    if (!stray) return;
    std::call_once(proposed_, [&] { remedy_ = remedy_for(*stray, hint); });
    throw InputError(
        fmt::format("{} has the {} {}, {}.", subject(index), colour_of(*stray) ? "colour" : "label",
                    format_mask_value(*stray), objection(*stray)),
        remedy_);
  }

  std::string remedy_for(float stray, const ReadHint& hint) const {
    try {
      std::set<float> values = values_in_masks(inner(), count_, hint, threads_);
      values.insert(stray);
      return propose_labels(values, rule_, labels_);
    } catch (const InputError& error) {
      return fmt::format("And {} {}", error.what(), error.remedy());
    }
  }

  std::string subject(std::int64_t index) const {
    if (!file(index).empty()) return file(index).string();
    return fmt::format("{}: sample {} of {}", source_.string(), index, in_quotes(name_));
  }

  std::string objection(float value) const {
    if (!labels_.empty()) return "which --labels does not list";
    if (colour_of(value)) return "and colours do not say which class is which";
    if (rule_.takes_fractions) return "but the model's output allows 0 to 1";
    return fmt::format("but the model's {} outputs allow 0 to {}", rule_.classes,
                       rule_.classes - 1);
  }

  std::string name_;
  std::int64_t count_;
  MaskRule rule_;
  MaskLabels labels_;
  Path source_;
  int threads_;
  mutable std::once_flag proposed_;
  mutable std::string remedy_;
};

}  // namespace

MaskRule::MaskRule(const DataNeeds::Output& output, const ArrayEntry& entry) {
  const TargetRule& rule = output.rule.value();
  ignored = rule.ignored_class;
  takes_white = rule.is_binary() || (rule.is_quantity && entry.content == Content::masks);
  if (rule.kind == TargetRule::Kind::classes && rule.output_shape.back() > 1) {
    classes = rule.output_shape.back();
    takes_fractions = false;
  } else if (rule.is_quantity && output.activation == DataNeeds::Output::Activation::other) {
    classes = 0;
  }
}

bool MaskRule::allows(float value) const {
  if (classes == 0) return !colour_of(value);
  if (std::isnan(value) || (ignored && value == static_cast<float>(*ignored))) return true;
  return value >= 0 && value <= static_cast<float>(classes - 1) &&
         (takes_fractions || value == std::floor(value));
}

std::optional<float> MaskRule::stray_in(const Sample& mask) const {
  // Rows that are one-hot may hold fractions.
  const bool has_rows = classes > 2 ? mask.shape().back() == classes : mask.shape().back() == 2;
  std::optional<float> stray;
  bool is_white = takes_white;
  mask.visit([&](auto values) {
    float last = 0;
    for (const float value : values) {
      if (value == last || value == mask.missing || std::isnan(value)) continue;
      last = value;
      is_white &= value == 0 || value == 255;
      if (!stray && !allows(value) && !(has_rows && value > 0 && value < 1)) stray = value;
    }
  });
  return is_white ? std::nullopt : stray;
}

ArrayEntry as_classes(const ArrayEntry& entry, const MaskRule& rule, const MaskLabels& labels,
                      const Path& source, const DataNeeds& needs) {
  if (rule.classes > 0 && std::ssize(labels.classes) > rule.classes) {
    throw InputError(
        fmt::format("--labels names {} classes, but the model tells {} apart.",
                    labels.classes.size(), rule.classes),
        fmt::format(
            "Give its last layer {} outputs and a softmax, or give several values one name.",
            labels.classes.size()));
  }
  ArrayEntry result = entry;
  result.open = [=, threads = needs.threads] {
    return std::make_unique<ClassMasks>(entry, rule, labels, source, threads);
  };
  result.reading += fmt::format(" of {} {} {} {}", rule.classes, rule.takes_fractions,
                                rule.takes_white, rule.ignored.value_or(0));
  if (labels.empty()) return result;
  result.reading += labels.to_flag_value();
  result.labels = labels;
  result.classes = labels.classes;
  return result;
}

}  // namespace trainer

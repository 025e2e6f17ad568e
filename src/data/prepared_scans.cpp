#include "data/prepared_scans.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "data/gaps.h"
#include "data/shapes.h"
#include "data/sources/wrapped_array.h"
#include "formats/images/image.h"

namespace trainer {
namespace {

/// Runs `work` on a scratch that holds the sample.
void on_scratch(Sample& sample, const std::function<void(Scratch&)>& work) {
  Scratch scratch{std::move(sample)};
  work(scratch);
  sample = std::move(scratch.sample);
}

/// Missing values become NaN first, so that nothing is computed from them.
class GapsMarked : public WrappedArray {
 public:
  GapsMarked(const ArrayEntry& entry, std::optional<float> missing_value)
      : WrappedArray(entry), content_(entry.content), missing_value_(missing_value) {}

  void read(std::int64_t index, const ReadHint& hint, Sample& sample) const final {
    inner().read(index, hint, sample);
    const bool has_gaps = sample.missing || missing_value_;
    const std::optional<float> declared = sample.missing;
    on_scratch(sample, [&](Scratch& scratch) {
      if (content_ != Content::masks) {
        mark_gaps(scratch, content_, missing_value_);
        scratch.convert_to_floats();
      }
      change(index, scratch);
    });
    sample.missing = has_gaps && content_ != Content::masks ? NAN : declared;
  }

 private:
  virtual void change(std::int64_t index, Scratch& scratch) const = 0;

  Content content_;
  std::optional<float> missing_value_;
};

class NormalizedScans : public GapsMarked {
 public:
  /// `rank` is that of the model's input, which an array without channels falls short of.
  NormalizedScans(const ArrayEntry& entry, const DataNeeds& needs, std::size_t rank)
      : GapsMarked(entry, needs.missing_value), rule_(needs.scans.intensity), rank_(rank) {}

  std::uint64_t decoding_bytes(std::int64_t index, std::uint64_t decoded) const override {
    return std::max(inner().decoding_bytes(index, decoded),
                    decoded * (rule_.clips_by_percentile ? 2 : 1));
  }

 private:
  void change(std::int64_t /*index*/, Scratch& scratch) const override {
    const Shape& shape = scratch.sample.shape();
    rule_.apply(scratch.sample.values<float>(), shape.size() >= rank_ ? shape.back() : 1);
  }

  IntensityRule rule_;
  std::size_t rank_;
};

class ResampledScans : public GapsMarked {
 public:
  ResampledScans(const ArrayEntry& entry, const ArrayEntry& leader, std::vector<double> spacing,
                 std::optional<float> missing_value)
      : GapsMarked(entry, missing_value),
        leader_(leader.open()),
        spacing_(std::move(spacing)),
        filter_(entry.content == Content::masks ? Filter::nearest : Filter::bilinear) {}

  void check_headers(std::int64_t index) const override {
    inner().check_headers(index);
    resampled_size(index, pose_of_leader(index));
  }

  std::uint64_t decoding_bytes(std::int64_t index, std::uint64_t decoded) const override {
    const Pose pose = pose_of_leader(index);
    const std::uint64_t stored =
        decoded / element_count(resampled_size(index, pose)) * element_count(pose.size);
    return inner().decoding_bytes(index, stored) + 2 * std::max(stored, decoded);
  }

 private:
  Pose pose_of_leader(std::int64_t index) const {
    Pose pose = leader_->pose(index).value_or(Pose{});
    const std::string name = leader_->file(index).string();
    if (pose.spacing.empty()) {
      throw InputError(
          fmt::format("'spacing' is set, but {} does not say how large its pixels are.", name),
          "NIfTI and DICOM files do. For any other, pass --spacing none, and use Resizing.");
    }
    if (spacing_.size() == 1 || spacing_.size() == pose.size.size()) return pose;
    throw InputError(fmt::format("'spacing' has {} numbers, but {} has {} axes.", spacing_.size(),
                                 name, pose.size.size()),
                     "Give --spacing one number, or one for each axis.");
  }

  Shape resampled_size(std::int64_t index, const Pose& pose) const {
    Shape size;
    double count = 1;
    for (std::size_t axis = 0; axis < pose.size.size(); ++axis) {
      const double length = static_cast<double>(pose.size[axis]) * pose.spacing[axis];
      const double extent =
          std::max(std::nearbyint(length / spacing_[axis % spacing_.size()]), 1.0);
      if ((count *= extent) > kMaxVolumeValues) {
        throw InputError(fmt::format("at that 'spacing', {} would have more than {} values.",
                                     leader_->file(index).string(), with_commas(kMaxVolumeValues)),
                         "Give --spacing in millimetres, and raise it.");
      }
      size.push_back(static_cast<std::int64_t>(extent));
    }
    return size;
  }

  void change(std::int64_t index, Scratch& scratch) const override {
    const Pose pose = pose_of_leader(index);
    const Shape own = without_last(scratch.sample.shape());
    if (own != pose.size) {
      throw InputError(
          fmt::format("{} has the size {}, but {} has {}.", file(index).string(), to_string(own),
                      leader_->file(index).string(), to_string(pose.size)),
          "The files of one sample need one grid to be resampled together.");
    }
    resize(scratch, resampled_size(index, pose), filter_);
  }

  std::unique_ptr<Array> leader_;
  std::vector<double> spacing_;
  Filter filter_;
};

void normalize_inputs(Choice& choice, const DataNeeds& needs) {
  bool has_images = false;
  for (std::size_t i = 0; i < choice.inputs.size(); ++i) {
    ArrayEntry& input = choice.inputs[i];
    const Shape& shape = needs.inputs[i].shape;
    if (!input.sizes_vary() && !is_spatial(shape)) continue;
    has_images = true;
    input.open = [stored = input, needs, rank = shape.size()] {
      return std::make_unique<NormalizedScans>(stored, needs, rank);
    };
    input.reading += " " + needs.scans.intensity.in_words();
    input.marks_gaps = true;
    // An autoencoder is to give back what it gets.
    for (ArrayEntry& target : choice.targets) {
      if (target.name == input.name) target = input;
    }
  }
  if (has_images) return;
  throw InputError("'clip' and 'standardize-each' are for images and volumes, but no input is one.",
                   "Leave them out. --standardize scales the columns of a table.");
}

void resample_all(Choice& choice, const DataNeeds& needs) {
  const auto first = std::ranges::find_if(choice.inputs, &ArrayEntry::sizes_vary);
  if (first == choice.inputs.end()) {
    throw InputError("'spacing' is set, but arrays do not say how large their voxels are.",
                     "Leave it out, or train on the NIfTI or DICOM files.");
  }
  const ArrayEntry leader = *first;
  // Whether the files have a spacing at all is the first thing to know.
  if (!needs.skip_bad_samples) {
    ResampledScans(leader, leader, needs.scans.spacing, {}).check_headers(0);
  }
  const AugmentSetting& augmentation = needs.augmentation;
  if (!augmentation.crops() || augmentation.resizing ||
      std::ranges::any_of(augmentation.transforms, &Transform::resizes)) {
    throw InputError(
        "'spacing' would be undone, as each scan is then resized to the model's input.",
        "List a RandomCrop or a CenterCrop of that size under 'augment', and nothing that "
        "resizes.");
  }
  for (std::vector<ArrayEntry>* list : {&choice.inputs, &choice.targets, &choice.weights}) {
    for (ArrayEntry& entry : *list) {
      if (!entry.sizes_vary()) continue;
      const bool is_marked = entry.marks_gaps || entry.content == Content::masks;
      entry.open = [stored = entry, leader, spacing = needs.scans.spacing,
                    missing = is_marked ? std::nullopt : needs.missing_value] {
        return std::make_unique<ResampledScans>(stored, leader, spacing, missing);
      };
      entry.reading += " " + needs.scans.in_words();
      entry.marks_gaps = entry.content != Content::masks;
    }
  }
}

}  // namespace

void prepare_scans(Choice& choice, const DataNeeds& needs) {
  if (needs.scans.intensity.changes_values()) normalize_inputs(choice, needs);
  if (!needs.scans.spacing.empty()) resample_all(choice, needs);
}

}  // namespace trainer

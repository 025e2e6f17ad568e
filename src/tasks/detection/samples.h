#pragma once

#include <array>
#include <memory>

#include "data/cache/sample_cache.h"
#include "data/loader/dataset.h"
#include "data/probes.h"
#include "data/splits/selection.h"
#include "tasks/detection/classes.h"
#include "tasks/detection/needs.h"

namespace trainer::detection {

/// Images with their objects, as the model needs them:
///
///     decode, resize to fit | cache | augment | pad with zeros at the right and the bottom
///
/// Only data for Purpose::training is augmented. Without an objective, they have no targets.
class DetectionSamples : public Dataset {
 public:
  DetectionSamples(const TaskSpec& spec, DetectionDataset dataset, Purpose purpose,
                   const Descriptions& trained, int threads);

  // Before the first batch, and in this order.
  void leave_out(const std::vector<std::int64_t>& samples);
  DetectionSamples hold_out(const Division& division);

  std::int64_t size() const override { return selection_.size() * repeats(); }
  BatchLayout fields() const override;
  void read(std::int64_t sample, std::int64_t epoch, const BatchRow& to,
            Scratch& scratch) const override;
  int threads() const override { return threads_; }
  Names take_notes() const override;

  const DetectionImage& image(std::int64_t sample) const {
    return dataset_->images[index_of(sample)];
  }
  /// That of the image's file. It reads the image only if the data does not say.
  Size size_of(std::int64_t sample, Scratch& scratch) const;
  /// With the model's classes as their categories.
  Objects objects_of(std::int64_t sample, Size size) const;
  /// What the model has found in an image of that size, by falling score and in the pixels of its
  /// file. `outputs` are a batch's `detections` and `masks`. What lies in the padding is left out.
  Objects detections_in(std::array<const float*, 2> outputs, std::int64_t row, Size size) const;
  /// Refuses what `read` would.
  void check(std::int64_t sample, Scratch& scratch) const;

  const DetectionDataset& dataset() const { return *dataset_; }
  const Needs& needs() const { return needs_; }
  const Classes& classes() const { return classes_; }
  Descriptions descriptions() const { return classes_.to_save(); }
  const Selection& selection() const { return selection_; }
  bool is_training() const { return is_training_; }
  bool has_targets() const { return has_targets_; }
  const Probes& probes() const { return probes_; }
  bool is_augmented() const { return is_training_ && !needs_.transforms.empty(); }
  /// Of all names, and of the pixels of a few images.
  std::uint64_t digest() const { return digest_; }

 private:
  std::int64_t repeats() const { return is_training_ ? repeats_ : 1; }
  std::int64_t index_of(std::int64_t sample) const {
    return selection_[sample % selection_.size()];
  }
  void probe();
  /// Leaves the resized image on the scratch, and returns the size that it had.
  Size load(std::int64_t sample, Scratch& scratch) const;
  void decode(const DetectionImage& own, Scratch& scratch) const;
  void write_image(const Sample& pixels, const BatchRow& to) const;

  std::shared_ptr<const DetectionDataset> dataset_;
  Needs needs_;
  Classes classes_;
  Selection selection_;
  std::shared_ptr<SampleCache> cache_;
  std::uint64_t seed_;
  std::int64_t repeats_;
  int threads_;
  bool is_training_, has_targets_;
  Probes probes_;
  std::uint64_t digest_ = 0;
};

}  // namespace trainer::detection

#pragma once

#include <memory>
#include <string>
#include <vector>

#include "data/description.h"
#include "data/geometry.h"
#include "data/loader/class_balance.h"
#include "data/loader/dataset.h"
#include "data/loader/pairs.h"
#include "data/masks/foreground.h"
#include "data/splits/selection.h"
#include "data/transforms/augment.h"

namespace trainer {

/// Samples as a model needs them, read from disk one at a time:
///
///     decode, clip, resample, resize | cache | augment | rescale, standardise | the model's
///     Random* layers
///
/// Only data for Purpose::training is augmented and carries class weights.
class ArrayDataset : public Dataset {
 public:
  ArrayDataset(Source source, DataNeeds needs, Purpose purpose = Purpose::training);

  // Before the first batch, and in this order.
  void leave_out(const std::vector<std::int64_t>& samples);
  /// Keeps the training side, and returns the other.
  ArrayDataset hold_out(const Division& division);
  /// Takes over a training run's statistics, and counts classes as it did.
  void adopt(const Descriptions& trained);
  /// Makes all classes count alike, by their weights or by how often they are drawn.
  void balance(Balancing way);
  /// An epoch takes each sample this often, each time with other draws.
  void repeat(std::int64_t times);

  /// For tiled data: it reads the images of that size whole, with targets for such outputs.
  ArrayDataset joined(const Shape& image_size, const std::vector<Shape>& whole_outputs) const;

  std::int64_t size() const override;
  BatchLayout fields() const override;
  void begin_batch(const BatchLayout& layout, std::byte* batch) const override;
  /// Refuses a sample that cannot be read, or whose targets are wrong.
  void read(std::int64_t sample, std::int64_t epoch, const BatchRow& to,
            Scratch& scratch) const override;
  void begin_epoch(std::int64_t epoch) const override;
  void peek(std::int64_t sample, const BatchRow& to, Scratch& scratch) const override;
  int threads() const override;
  Names take_notes() const override;
  LoaderMemory memory() const override;

  /// The same refusals, for a sample on its own even where pairs are drawn.
  void check(std::int64_t sample, Scratch& scratch) const;
  /// Refuses what lies outside the Embedding that reads this input, if one does.
  void check_indices(std::size_t input, std::int64_t index, const Sample& sample) const;
  /// The last steps of reading, for an input that has its final size.
  void deliver_input(std::size_t input, const Draws& draws, const BatchRow& to,
                     Scratch& scratch) const;
  /// Turns stored targets into the loss's, but for standardising, and refuses wrong ones.
  void interpret_target(std::size_t k, std::int64_t index, std::span<float> values) const;

  const Path& path() const { return columns_->source.path; }
  const Columns& columns() const { return *columns_; }
  const Geometry& geometry() const { return geometry_; }
  const Selection& selection() const { return selection_; }
  const Descriptions& descriptions() const { return descriptions_; }
  /// Null unless a Python script loads the samples. The selection is then only its first batch.
  ScriptLoader* script_loader() const { return columns_->source.loader.get(); }
  bool is_training() const { return is_training_; }

 private:
  void configure();
  /// To the units of that input.
  void fit_transforms(std::size_t i);
  void prepare_pairs();
  void read_stored(std::int64_t index, Draws draws, const BatchRow& to, Scratch& scratch) const;
  /// Returns the leading input's stored size.
  Shape read_inputs(std::array<std::int64_t, 2> indices, Draws draws, const BatchRow& to,
                    Scratch& scratch) const;
  void read_targets(std::int64_t index, const Draws& draws, const Shape& image_size,
                    const BatchRow& to, Scratch& scratch) const;
  /// Reads a sample of the column, and moves it as the leading input was.
  void follow_input(const Column& column, std::size_t k, std::int64_t index, const Draws& draws,
                    const Shape& image_size, Scratch& scratch) const;
  void move_with_input(std::span<float> points, bool are_pixels, const Draws& draws,
                       const Shape& image_size) const;
  void weigh(std::size_t k, std::int64_t index, const BatchRow& to, const Sample& weights) const;

  std::shared_ptr<const Columns> columns_;
  bool is_training_;
  Geometry geometry_;
  Selection selection_;
  std::int64_t repeats_ = 1;
  Descriptions descriptions_;
  std::vector<Transforms> augmentations_;  ///< The geometry's, for the values of each input.
  std::vector<Transforms> layers_;  ///< For each input, in the units that its sample has by then.
  std::vector<std::vector<float>> class_numbers_;  ///< For each target: the model's, by the data's.
  std::shared_ptr<const PairDrawer> pairs_;
  Balancing balancing_ = Balancing::none;
  std::shared_ptr<const ClassBalance> balance_;
  Foreground foreground_;
};

}  // namespace trainer

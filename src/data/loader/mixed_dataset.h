#pragma once

#include "data/array_dataset.h"

namespace trainer {

/// MixUp and CutMix. Neighbours in the epoch's order are each other's partners, so neither the
/// batch size nor the ranks change them, and a thread prepares each once. Class numbers become
/// one-hot rows.
class MixedDataset : public Dataset {
 public:
  explicit MixedDataset(const ArrayDataset& data);

  std::int64_t size() const override { return data_.size(); }
  BatchLayout fields() const override;
  void begin_batch(const BatchLayout& layout, std::byte* batch) const override {
    data_.begin_batch(layout, batch);
  }
  /// Without an order, `sample` counts as a position in a shuffled one.
  void read(std::int64_t sample, std::int64_t epoch, const BatchRow& to,
            Scratch& scratch) const override;
  void read_at(const SampleOrder& order, std::int64_t position, std::int64_t epoch,
               const BatchRow& to, Scratch& scratch) const override;
  int threads() const override { return data_.columns().needs.threads; }
  LoaderMemory memory() const override;
  Names take_notes() const override { return data_.take_notes(); }

 private:
  /// The sample at that position, in the half of `scratch.pair` that its parity gives it.
  BatchRow prepared(const SampleOrder& order, std::int64_t position, std::int64_t epoch,
                    Scratch& scratch) const;
  /// `share` is the own sample's.
  void mix_targets(std::size_t k, const BatchRow& own, const BatchRow& other, float share,
                   const BatchRow& to) const;

  const ArrayDataset& data_;
  BatchLayout pair_;  ///< Of the two samples, as the data gives them.
};

}  // namespace trainer

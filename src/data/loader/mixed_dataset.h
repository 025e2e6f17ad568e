#pragma once

#include "data/array_dataset.h"

namespace trainer {

/// MixUp and CutMix. A sample's partner comes from the whole data, and not from its batch, so
/// neither the batch size nor the ranks change it. Class numbers become one-hot rows.
class MixedDataset : public Dataset {
 public:
  explicit MixedDataset(const ArrayDataset& data);

  std::int64_t size() const override { return data_.size(); }
  BatchLayout fields() const override;
  void begin_batch(const BatchLayout& layout, std::byte* batch) const override {
    data_.begin_batch(layout, batch);
  }
  void read(std::int64_t sample, std::int64_t epoch, const BatchRow& to,
            Scratch& scratch) const override;
  int threads() const override { return data_.columns().needs.threads; }
  LoaderMemory memory() const override;
  Names take_notes() const override { return data_.take_notes(); }

 private:
  /// `share` is the own sample's.
  void mix_targets(std::size_t k, const BatchRow& own, const BatchRow& other, float share,
                   const BatchRow& to) const;

  const ArrayDataset& data_;
  BatchLayout pair_;  ///< Of the two samples, as the data gives them.
};

}  // namespace trainer

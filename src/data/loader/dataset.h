#pragma once

#include "base/text.h"
#include "data/loader/batch_layout.h"
#include "data/loader/loader_memory.h"
#include "data/scratch.h"
#include "data/splits/order.h"

namespace trainer {

/// Whatever fills batches.
class Dataset {
 public:
  virtual ~Dataset() = default;

  virtual std::int64_t size() const = 0;
  /// Still to be placed.
  virtual BatchLayout fields() const = 0;
  /// Writes what is the same in every batch.
  virtual void begin_batch(const BatchLayout& /*layout*/, std::byte* /*batch*/) const {}
  /// A pure function of `sample` and `epoch`. Threads may call it at once, each with its own
  /// scratch.
  virtual void read(std::int64_t sample, std::int64_t epoch, const BatchRow& to,
                    Scratch& scratch) const = 0;
  /// The same for a place in an epoch's order, which may have a part in the result.
  virtual void read_at(const SampleOrder& order, std::int64_t position, std::int64_t epoch,
                       const BatchRow& to, Scratch& scratch) const {
    read(order[position], epoch, to, scratch);
  }
  /// Before the first read of each pass.
  virtual void begin_epoch(std::int64_t /*epoch*/) const {}
  /// A read for a picture, outside any pass. It may give another sample.
  virtual void peek(std::int64_t sample, const BatchRow& to, Scratch& scratch) const {
    read(sample, 0, to, scratch);
  }
  /// How many are worth starting.
  virtual int threads() const = 0;
  /// What reading takes of the host, with the cache as it is now.
  virtual LoaderMemory memory() const { return {}; }
  /// What the user should know of the reads so far. Each is given once.
  virtual Names take_notes() const = 0;
};

}  // namespace trainer

#pragma once

#include <memory>
#include <vector>

#include "data/cache/sample_cache.h"
#include "data/probes.h"
#include "data/sources/source.h"
#include "data/transforms/resample.h"

namespace trainer {

/// What a job puts up with in its samples.
struct Tolerance {
  bool skips_bad_samples = false;
  std::optional<float> missing_value;
  std::span<const std::int64_t> incomplete;  ///< The source's, which cannot be read.
};

/// An open array. It brings images and masks to one size, and caches them.
class Column {
 public:
  /// Looks at a few samples, and adds their values to `hash`.
  Column(const Path& path, const ArrayEntry& entry, ReadHint hint, Tolerance tolerance,
         std::uint64_t& hash);

  /// From now on images are resized, unless `size` is empty. Free sizes stay as they are stored.
  void fit(Shape size, Filter filter, const CacheSettings& cache);
  /// The shape that plain arrays take on: the stored one, but for a last axis of size 1.
  void view_as(Shape shape) { probes_.usual_shape = std::move(shape); }

  const ArrayEntry& entry() const { return entry_; }
  const Array& array() const { return *array_; }
  const Probes& probes() const { return probes_; }
  const Shape& fitted_size() const { return size_; }
  Filter filter() const { return filter_; }
  /// Of a usual sample, as `read` gives it.
  Shape shape() const;

  void read(std::int64_t index, Workbench& bench) const;

  /// The start of a message about a sample: its file, or "data.h5: sample 7 of 'y'".
  std::string subject(std::int64_t index) const;
  std::optional<std::string> take_note() const;

 private:
  void probe(std::uint64_t& hash);
  void decode(std::int64_t index, Workbench& bench) const;

  Path path_;
  ArrayEntry entry_;
  std::shared_ptr<const Array> array_;
  ReadHint hint_;
  Tolerance tolerance_;
  Probes probes_;
  Shape size_;
  Filter filter_ = Filter::antialiased;
  std::shared_ptr<SampleCache> cache_;
};

/// An error about one sample, with the way round it added to its remedy.
[[noreturn]] void refuse_sample(const std::string& cause, const std::string& remedy);

}  // namespace trainer

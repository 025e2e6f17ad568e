#pragma once

#include <memory>
#include <vector>

#include "data/cache/sample_cache.h"
#include "data/probes.h"
#include "data/sources/source.h"
#include "data/transforms/resample.h"

namespace trainer {

class LargeSamples;

/// What a job puts up with in its samples.
struct Tolerance {
  bool skips_bad_samples = false;
  std::optional<float> missing_value;
  std::span<const std::int64_t> incomplete;  ///< The source's, which cannot be read.
};

/// An open array. It brings images and masks to one size, and caches them.
class Column {
 public:
  /// Looks at a few samples, and adds their values to `hash`. Up to `threads` will read at once.
  Column(const Path& path, const ArrayEntry& entry, ReadHint hint, Tolerance tolerance,
         CacheSettings cache, int threads, std::uint64_t& hash);

  /// From now on images are resized, unless `size` is empty. Free sizes stay as they are stored.
  void fit(Shape size, Filter filter, Framing framing = {});
  /// The shape that plain arrays take on: the stored one, but for a last axis of size 1.
  void view_as(Shape shape) { probes_.usual_shape = std::move(shape); }

  const ArrayEntry& entry() const { return entry_; }
  const Array& array() const { return *array_; }
  const ReadHint& hint() const { return hint_; }
  const Probes& probes() const { return probes_; }
  const Shape& fitted_size() const { return size_; }
  Filter filter() const { return filter_; }
  const Framing& framing() const { return framing_; }
  /// Of a usual sample, as `read` gives it.
  Shape shape() const;

  std::uint64_t bytes_of(const Shape& shape) const;

  void read(std::int64_t index, Scratch& scratch) const;

  // For images and volumes. These read little more than they give, and leave no large buffer.

  /// Returns what the scratch then has: the chosen patch, or all of a small sample.
  Patch read_patch(std::int64_t index, const PatchChoice& choose, Scratch& scratch) const;
  /// As `read` and then `crop`. Returns the size of the whole sample.
  Shape read_crop(std::int64_t index, const Shape& origin, const Shape& size,
                  Scratch& scratch) const;
  Shape size_of(std::int64_t index, Scratch& scratch) const;
  /// Puts any sample on the scratch, a large one slab by slab, and calls `use` for each.
  void read_slabs(std::int64_t index, Scratch& scratch, const std::function<void()>& use) const;
  /// Calls `measure`, unless the cache knows its result for this large sample. `what` names all
  /// else that it depends on.
  std::vector<double> remember(std::int64_t index, const std::string& what,
                               const std::function<std::vector<double>()>& measure) const;

  /// In bytes, with the cache as it is now.
  struct Memory {
    std::uint64_t decoding = 0;  ///< The most at one time, for all threads.
    std::uint64_t held = 0;      ///< A sample that the cache has no room for.
    std::uint64_t uncached = 0;  ///< What is still to go into the cache.
  };
  Memory memory(bool reads_patches) const;

  /// The start of a message about a sample: its file, or "data.h5: sample 7 of 'y'".
  std::string subject(std::int64_t index) const;
  std::optional<std::string> take_note() const;

 private:
  static constexpr std::int64_t kValuesWorthRemembering = 1 << 22;

  /// All that a decoded sample depends on, beside its stamp.
  std::string identity() const;
  std::vector<std::int64_t> samples_to_probe() const;
  /// Returns how many values it has read.
  std::int64_t probe(std::uint64_t& hash);
  void probe_or_recall(std::uint64_t& hash);
  void prepare_for_large_samples();
  /// A patch only where `reads_in_place_`.
  void decode(std::int64_t index, Scratch& scratch, const Patch* patch = nullptr) const;
  std::uint64_t uncached_bytes() const;

  Path path_;
  ArrayEntry entry_;
  std::shared_ptr<const Array> array_;
  ReadHint hint_;
  Tolerance tolerance_;
  CacheSettings cache_settings_;
  int threads_;
  Probes probes_;
  bool was_remembered_ = false;
  Shape size_;
  Filter filter_ = Filter::antialiased;
  Framing framing_;
  std::shared_ptr<SampleCache> cache_;
  std::shared_ptr<LargeSamples> large_;  ///< Null where all samples are small.
  std::uint64_t decoding_bytes_ = 0;     ///< For the largest.
  bool reads_in_place_ = false;          ///< Patches come straight from the array.
};

/// An error about one sample, with the way round it added to its remedy.
[[noreturn]] void refuse_sample(const std::string& cause, const std::string& remedy);

}  // namespace trainer

#pragma once

#include <memory>
#include <mutex>

#include "data/cache/sample_cache.h"

namespace trainer {

/// What each of the loader's threads may spend on decoding. Larger samples take turns.
inline constexpr std::uint64_t kDecodingBytesPerThread = 64U << 20U;

/// Reads an array's large samples, whole or in patches, so that no thread is left with the memory
/// of a whole one. Each is decoded once however many threads ask, and then comes from the cache.
/// The latest that the cache did not take is held, for its other crops or tiles.
class LargeSamples {
 public:
  /// `cache` may be null. Decoding one takes `decoding_bytes`.
  LargeSamples(std::shared_ptr<SampleCache> cache, std::uint64_t decoding_bytes, int threads);

  Patch read(std::int64_t index, std::optional<std::uint64_t> stamp, const PatchChoice& choose,
             const std::function<void(Scratch&)>& decode, Scratch& scratch);

  /// The most that decoding takes at one time.
  static std::uint64_t peak_bytes(std::uint64_t decoding_bytes, int threads);

 private:
  struct Held {
    std::int64_t index;
    std::optional<std::uint64_t> stamp;
    Scratch scratch;
  };
  std::optional<Patch> find(std::int64_t index, std::optional<std::uint64_t> stamp,
                            const PatchChoice& choose, Scratch& scratch);
  void hold(std::shared_ptr<const Held> sample);

  std::shared_ptr<SampleCache> cache_;
  std::uint64_t decoding_bytes_;
  int threads_;
  std::mutex mutex_;
  std::shared_ptr<const Held> held_;
};

}  // namespace trainer

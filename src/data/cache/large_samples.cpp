#include "data/cache/large_samples.h"

#include <algorithm>
#include <condition_variable>
#include <set>

#include "data/shapes.h"

namespace trainer {
namespace {

/// Permission to decode one sample. Memory is the whole process's, so all arrays share the count.
class DecodingPermit {
 public:
  using Key = std::pair<const void*, std::int64_t>;

  DecodingPermit(Key sample, std::uint64_t bytes, std::uint64_t most)
      : sample_(std::move(sample)), bytes_(bytes) {
    std::unique_lock lock(all().mutex);
    all().ended.wait(lock, [&] {
      return all().samples.empty() ||
             (all().bytes + bytes <= most && !all().samples.contains(sample_));
    });
    all().samples.insert(sample_);
    all().bytes += bytes;
  }
  DecodingPermit(const DecodingPermit&) = delete;
  DecodingPermit& operator=(const DecodingPermit&) = delete;
  ~DecodingPermit() {
    const std::scoped_lock lock(all().mutex);
    all().samples.erase(sample_);
    all().bytes -= bytes_;
    all().ended.notify_all();
  }

 private:
  struct UnderWay {
    std::mutex mutex;
    std::condition_variable ended;
    std::set<Key> samples;
    std::uint64_t bytes = 0;
  };
  static UnderWay& all() {
    static UnderWay instance;
    return instance;
  }

  Key sample_;
  std::uint64_t bytes_;
};

}  // namespace

LargeSamples::LargeSamples(std::shared_ptr<SampleCache> cache, std::uint64_t decoding_bytes,
                           int threads)
    : cache_(std::move(cache)), decoding_bytes_(decoding_bytes), threads_(threads) {}

std::uint64_t LargeSamples::peak_bytes(std::uint64_t decoding_bytes, int threads) {
  const std::uint64_t most = threads * kDecodingBytesPerThread;
  return std::max(decoding_bytes, std::min(threads * decoding_bytes, most));
}

std::optional<Patch> LargeSamples::find(std::int64_t index, std::optional<std::uint64_t> stamp,
                                        const PatchChoice& choose, Scratch& scratch) {
  std::unique_lock lock(mutex_);
  if (!held_ || held_->index != index || held_->stamp != stamp) {
    lock.unlock();
    return cache_ && stamp ? cache_->find_patch(index, *stamp, choose, scratch) : std::nullopt;
  }
  const std::shared_ptr<const Held> held = held_;
  lock.unlock();
  Patch patch = choose(without_last(held->scratch.sample.shape()));
  cut_patch(held->scratch.sample, patch, scratch.sample);
  scratch.stored_size = held->scratch.stored_size;
  return patch;
}

void LargeSamples::hold(std::shared_ptr<const Held> sample) {
  const std::scoped_lock lock(mutex_);
  held_.swap(sample);
}

Patch LargeSamples::read(std::int64_t index, std::optional<std::uint64_t> stamp,
                         const PatchChoice& choose, const std::function<void(Scratch&)>& decode,
                         Scratch& scratch) {
  if (std::optional<Patch> patch = find(index, stamp, choose, scratch)) return *std::move(patch);
  const DecodingPermit turn({this, index}, decoding_bytes_, threads_ * kDecodingBytesPerThread);
  const OpenFile::Turn among_ranks = cache_ ? cache_->take_turn(index) : OpenFile::Turn();
  // Whoever had the turn before may have decoded it.
  if (std::optional<Patch> patch = find(index, stamp, choose, scratch)) return *std::move(patch);

  hold(nullptr);
  const auto decoded = std::make_shared<Held>(Held{index, stamp});
  Scratch& own = decoded->scratch;
  decode(own);
  const bool is_kept = cache_ && stamp && cache_->keep(index, *stamp, own);
  Patch patch = choose(without_last(own.sample.shape()));
  scratch.stored_size = own.stored_size;
  if (patch.is_all() && own.stored_size == patch.whole) {
    std::swap(scratch.sample, own.sample);
    return patch;
  }
  cut_patch(own.sample, patch, scratch.sample);
  if (!is_kept && !patch.is_all()) {
    own = {std::move(own.sample), std::move(own.stored_size)};
    hold(decoded);
  }
  return patch;
}

}  // namespace trainer

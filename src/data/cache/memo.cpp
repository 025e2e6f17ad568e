#include "data/cache/memo.h"

#include "base/text.h"

namespace trainer {

// A memo's file is the checksum of its question and its answer, and then the answer.

std::optional<std::string> recall_memo(const CacheSettings& cache, std::string_view question) {
  if (cache.bytes == 0) return std::nullopt;
  try {
    const std::uint64_t key = stable_hash(question);
    const OpenFile file = CacheFolder(cache).find(CacheFolder::Kind::memo, key);
    std::uint64_t checksum = 0;
    if (!file.read_at(0, &checksum, sizeof checksum)) return std::nullopt;
    std::string answer(file.size() - sizeof checksum, '\0');
    const bool is_whole = file.read_at(sizeof checksum, answer.data(), answer.size());
    return is_whole && checksum == stable_hash(answer, key) ? std::optional(answer) : std::nullopt;
  } catch (const std::runtime_error&) {
    return std::nullopt;
  }
}

void keep_memo(const CacheSettings& cache, std::string_view question, std::string_view answer) {
  if (cache.bytes == 0 || cache.is_read_only) return;
  try {
    const std::uint64_t key = stable_hash(question), checksum = stable_hash(answer, key);
    const std::uint64_t bytes = sizeof checksum + answer.size();
    const CacheFolder folder(cache);
    const OpenFile lock = folder.lock();
    if (folder.make_room(bytes) < bytes) return;
    const OpenFile file = folder.open_or_create(CacheFolder::Kind::memo, key);
    file.write_at(0, &checksum, sizeof checksum);
    file.write_at(sizeof checksum, answer.data(), answer.size());
    file.resize(bytes);
  } catch (const std::runtime_error&) {
    return;  // The cache of samples says why.
  }
}

}  // namespace trainer

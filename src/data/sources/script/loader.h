#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <optional>

#include "base/files.h"
#include "data/sources/script/connection.h"

namespace trainer {

/// A loader that runs in a Python script, such as a Sequence or a generator. It decides the order,
/// and puts a few samples at a time into shared memory. Any thread may ask for them.
class ScriptLoader {
 public:
  /// The samples from `first` on: all of their first array, then all of their second, and so on.
  struct Block {
    File file;
    std::int64_t first, count;
  };

  ScriptLoader(std::unique_ptr<ScriptConnection> connection, const Config& description);

  /// Of an epoch.
  std::int64_t size() const { return size_; }
  /// Such as "the Sequence 'Scans'".
  const std::string& name() const { return name_; }
  /// What would make it faster.
  const std::string& advice() const { return advice_; }

  /// Validation does not know its epoch, and counts its passes.
  void begin_epoch(std::optional<std::int64_t> epoch);
  std::shared_ptr<const Block> block_of(std::int64_t sample);

 private:
  std::unique_ptr<ScriptConnection> connection_;
  std::int64_t size_;
  std::string name_, advice_;
  std::mutex mutex_;
  std::int64_t epoch_ = -1;
  std::deque<std::shared_ptr<const Block>> recent_;
};

}  // namespace trainer

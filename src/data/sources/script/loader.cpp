#include "data/sources/script/loader.h"

#include <fmt/format.h>

namespace trainer {

ScriptLoader::ScriptLoader(std::unique_ptr<ScriptConnection> connection, const Config& description)
    : connection_(std::move(connection)),
      size_(description.at("samples").integer(1)),
      name_(description.at("name").string()),
      advice_(description.at("advice").string()) {}

void ScriptLoader::begin_epoch(std::optional<std::int64_t> epoch) {
  const std::scoped_lock lock(mutex_);
  epoch_ = epoch.value_or(epoch_ + 1);
  recent_.clear();
}

std::shared_ptr<const ScriptLoader::Block> ScriptLoader::block_of(std::int64_t sample) {
  constexpr std::size_t kKept = 4;
  const std::scoped_lock lock(mutex_);
  for (const auto& block : recent_) {
    if (sample >= block->first && sample < block->first + block->count) return block;
  }
  const Config answer =
      connection_->ask(fmt::format(R"({{"epoch": {}, "sample": {}}})", epoch_, sample));
  if (recent_.size() == kKept) recent_.pop_back();
  return recent_.emplace_front(std::make_shared<const Block>(
      Block{File::open(answer.at("file").string()), answer.at("first").integer(0),
            answer.at("count").integer(1)}));
}

}  // namespace trainer

#include "data/loader.h"

namespace trainer {

Loader::Loader(std::int64_t count, std::int64_t depth, std::function<void(std::int64_t)> fill)
    : thread_(&Loader::work, this, count, depth, std::move(fill)) {}

Loader::~Loader() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  room_.notify_one();
  thread_.join();
}

void Loader::release() {
  {
    const std::scoped_lock lock(mutex_);
    ++released_;
  }
  room_.notify_one();
}

void Loader::work(std::int64_t count, std::int64_t depth,
                  const std::function<void(std::int64_t)>& fill) {
  try {
    for (std::int64_t batch = 0; batch < count; ++batch) {
      {
        std::unique_lock lock(mutex_);
        room_.wait(lock, [&] { return stopping_ || batch < released_ + depth; });
        if (stopping_) return;
      }
      fill(batch);
      ++filled_;
    }
  } catch (const std::exception&) {
    error_ = std::current_exception();
    failed_ = true;
  }
}

}  // namespace trainer

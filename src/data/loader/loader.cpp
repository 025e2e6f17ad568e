#include "data/loader/loader.h"

#include <algorithm>
#include <chrono>

namespace trainer {

Loader::Loader(const Plan& plan, Fill fill)
    : plan_(plan), fill_(std::move(fill)), parts_done_(plan.depth) {
  for (int i = 0; i < plan.threads; ++i) threads_.emplace_back(&Loader::work, this);
}

Loader::~Loader() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  room_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void Loader::release() {
  {
    const std::scoped_lock lock(mutex_);
    ++released_;
  }
  room_.notify_all();
}

void Loader::work() {
  Scratch scratch;
  std::unique_lock lock(mutex_);
  while (true) {
    room_.wait(lock,
               [&] { return stopping_ || next_part_ / plan_.parts < released_ + plan_.depth; });
    if (stopping_ || next_part_ == plan_.batches * plan_.parts) return;
    const std::int64_t part = next_part_++;
    const std::int64_t batch = part / plan_.parts;
    ++busy_;
    lock.unlock();
    std::exception_ptr error;
    try {
      fill_(batch, part % plan_.parts, scratch);
    } catch (const std::exception&) {
      error = std::current_exception();
    }
    lock.lock();
    --busy_;
    if (!error) {
      ++parts_done_[batch % plan_.depth];
    } else if (part < failed_part_) {
      failed_part_ = part;
      error_ = error;
      stopping_ = true;
    }
    for (; parts_done_[filled_ % plan_.depth] == plan_.parts; ++filled_) {
      parts_done_[filled_ % plan_.depth] = 0;
    }
    if (error_ && busy_ == 0) failed_ = true;
  }
}

void scan(std::int64_t count, int threads, const std::function<void(std::int64_t, Scratch&)>& work,
          const std::function<void(std::int64_t)>& report) {
  std::atomic<std::int64_t> done = 0;
  if (count == 0) return;
  const Loader loader({.batches = 1, .parts = count, .threads = threads},
                      [&](std::int64_t, std::int64_t index, Scratch& scratch) {
                        work(index, scratch);
                        ++done;
                      });
  while (!loader.settled(0)) {
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
    report(done);
  }
  if (loader.error(0)) std::rethrow_exception(loader.error(0));
}

}  // namespace trainer

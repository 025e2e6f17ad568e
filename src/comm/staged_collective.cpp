#include "comm/staged_collective.h"

#include <vector>

#include "base/error.h"

namespace trainer {
namespace {

class StagedCollective : public Collective {
 public:
  StagedCollective(Device& device, std::unique_ptr<Collective> host, Waiter& waiter)
      : device_(device), host_(std::move(host)), waiter_(waiter), copied_(device.make_event()) {}

  void reserve(std::size_t bytes) override {
    if (bytes <= capacity_) return;
    wait_for_copies();
    staging_ = device_.allocate_pinned(bytes);
    capacity_ = bytes;
  }

  // All copies are on the compute stream, so the last sum's copies back end before these begin.
  void start_all_reduce(void* values, std::size_t count, DataType type) override {
    const Sum& sum = started_.emplace_back(Sum{values, staging_.get() + used_, count, type});
    used_ += sum.bytes();
    ensure(used_ <= capacity_, "staging memory was reserved");
    device_.copy(sum.staged, values, sum.bytes(), Stream::compute);
  }

  void finish() override {
    wait_for_copies();
    for (const Sum& sum : started_) host_->start_all_reduce(sum.staged, sum.count, sum.type);
    host_->finish();
    for (const Sum& sum : started_) {
      device_.copy(sum.values, sum.staged, sum.bytes(), Stream::compute);
    }
    started_.clear();
    used_ = 0;
  }

  void poll() override {}

 private:
  struct Sum {
    void* values;
    std::byte* staged;
    std::size_t count;
    DataType type;

    std::size_t bytes() const { return count * size_of(type); }
  };

  void wait_for_copies() {
    copied_->record(Stream::compute);
    waiter_.wait("the GPU", [&] { return copied_->done(); });
  }

  Device& device_;
  std::unique_ptr<Collective> host_;
  Waiter& waiter_;
  std::unique_ptr<Event> copied_;
  Buffer staging_;
  std::size_t capacity_ = 0;
  std::size_t used_ = 0;
  std::vector<Sum> started_;
};

}  // namespace

std::unique_ptr<Collective> stage_through_host(Device& device, std::unique_ptr<Collective> host,
                                               Waiter& waiter) {
  return std::make_unique<StagedCollective>(device, std::move(host), waiter);
}

}  // namespace trainer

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

  // All copies are on the compute stream, so the last call's copies back end before these
  // begin.
  void start(CollectiveKind kind, void* values, std::size_t count, DataType type) override {
    const Call& call =
        started_.emplace_back(Call{kind, values, staging_.get() + used_, count, type});
    used_ += call.bytes();
    ensure(used_ <= capacity_, "staging memory was reserved");
    device_.copy(call.staged, values, call.bytes(), Stream::compute);
  }

  void finish() override {
    wait_for_copies();
    for (const Call& call : started_) {
      host_->start(call.kind, call.staged, call.count, call.type);
    }
    host_->finish();
    for (const Call& call : started_) {
      device_.copy(call.values, call.staged, call.bytes(), Stream::compute);
    }
    started_.clear();
    used_ = 0;
  }

  void poll() override {}

 private:
  struct Call {
    CollectiveKind kind;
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
  std::vector<Call> started_;
};

}  // namespace

std::unique_ptr<Collective> stage_through_host(Device& device, std::unique_ptr<Collective> host,
                                               Waiter& waiter) {
  return std::make_unique<StagedCollective>(device, std::move(host), waiter);
}

}  // namespace trainer

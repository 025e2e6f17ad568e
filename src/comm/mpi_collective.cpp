#include "comm/mpi_collective.h"

#include <mpi.h>

#include <exception>
#include <vector>

namespace trainer {
namespace {

class MpiCollective : public Collective {
 public:
  explicit MpiCollective(Waiter& waiter) : waiter_(waiter) {
    MPI_Comm_dup(MPI_COMM_WORLD, &communicator_);
  }
  MpiCollective(const MpiCollective&) = delete;
  MpiCollective& operator=(const MpiCollective&) = delete;
  ~MpiCollective() override {
    if (std::uncaught_exceptions() == 0) MPI_Comm_free(&communicator_);
  }

  void start_sum(void* values, std::size_t count, DataType type) override {
    MPI_Iallreduce(MPI_IN_PLACE, values, static_cast<int>(count),
                   type == DataType::f64 ? MPI_DOUBLE : MPI_FLOAT, MPI_SUM, communicator_,
                   &started_.emplace_back());
  }

  void finish() override {
    waiter_.wait("an all-reduce", [&] {
      poll();
      return started_.empty();
    });
  }

  void poll() override {
    if (started_.empty()) return;
    int done = 0;
    MPI_Testall(static_cast<int>(started_.size()), started_.data(), &done, MPI_STATUSES_IGNORE);
    if (done != 0) started_.clear();
  }

 private:
  Waiter& waiter_;
  MPI_Comm communicator_ = MPI_COMM_NULL;
  std::vector<MPI_Request> started_;
};

}  // namespace

std::unique_ptr<Collective> make_mpi_collective(Waiter& waiter) {
  return std::make_unique<MpiCollective>(waiter);
}

}  // namespace trainer

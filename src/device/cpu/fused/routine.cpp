// Shares a fused group's tiles among the threads.

#include <algorithm>

#include "device/cpu/fused/tile_runner.h"
#include "device/cpu/own_routine.h"
#include "device/cpu/routines.h"

namespace trainer {
namespace {

class FusedRoutine : public Routine {
 public:
  FusedRoutine(const FusedGroup& group, int threads)
      : group_(group), grid_(group), program_(group, grid_) {
    // Waking a thread costs about as much as this many scalar operations.
    constexpr std::int64_t kWorthAThread = 1 << 15;
    const std::int64_t work = element_count(group.domain) * std::ssize(program_.per_tile);
    threads_ = static_cast<int>(
        std::clamp<std::int64_t>(std::min(work / kWorthAThread, grid_.tile_count()), 1, threads));
    for (std::size_t o = 0; o < group.outputs.size(); ++o) {
      if (group.outputs[o].reduction) reductions_.push_back(o);
    }
    results_ = grid_.tile_count() / grid_.tiles_per_result();
    // With few results, all threads work on each, and their totals are combined afterwards.
    shares_results_ = !reductions_.empty() && results_ % threads_ != 0 && results_ < 4 * threads_ &&
                      grid_.tiles_per_result() >= threads_;
    totals_size_ = std::ssize(reductions_) * grid_.most_columns();
    buffer_bytes_ = aligned(sizeof(float) * program_.buffer_count * program_.buffer_size);
    thread_bytes_ =
        buffer_bytes_ + sizeof(double) * totals_size_ * (shares_results_ ? results_ : 1);
  }

  std::size_t workspace_bytes() const override { return threads_ * thread_bytes_; }

  void run(const Operands& io, std::byte* workspace) override {
    std::array<kernels::Values, FusedGroup::kMaxArrays> all;
    auto* end = std::ranges::copy(io.inputs(), all.begin()).out;
    for (std::size_t o = 0; o < group_.outputs.size(); ++o) *end++ = io.out(o);
    const auto runner_for = [&](int thread) {
      return TileRunner(group_, grid_, program_, {all.begin(), end},
                        reinterpret_cast<float*>(workspace + thread * thread_bytes_));
    };
    const auto totals_of = [&](int thread) {
      return reinterpret_cast<double*>(workspace + thread * thread_bytes_ + buffer_bytes_);
    };
    in_parallel(threads_,
                [&](int thread) { run_part(runner_for(thread), thread, totals_of(thread)); });
    for (std::int64_t result = 0; shares_results_ && result < results_; ++result) {
      double* totals = totals_of(0) + result * totals_size_;
      for (int thread = 1; thread < threads_; ++thread) {
        merge(totals_of(thread) + result * totals_size_, result, totals);
      }
      write(runner_for(0), result, totals);
    }
  }

 private:
  Corner corner_of(std::int64_t result) const {
    return grid_.corner_of(result * grid_.tiles_per_result());
  }

  void run_part(TileRunner runner, int thread, double* totals) const {
    const std::int64_t tiles = grid_.tiles_per_result();
    if (reductions_.empty()) {
      const Stretch mine(grid_.tile_count(), thread, threads_);
      return runner.run(mine.begin, mine.end);
    }
    if (shares_results_) {
      const Stretch mine(tiles, thread, threads_);
      for (std::int64_t result = 0; result < results_; ++result) {
        runner.reduce(result * tiles + mine.begin, result * tiles + mine.end,
                      totals + result * totals_size_);
      }
      return;
    }
    const Stretch mine(results_, thread, threads_);
    for (std::int64_t result = mine.begin; result < mine.end; ++result) {
      runner.reduce(result * tiles, (result + 1) * tiles, totals);
      write(runner, result, totals);
    }
  }

  void merge(const double* more, std::int64_t result, double* totals) const {
    for (const std::size_t o : reductions_) {
      combine_totals(group_.outputs[o].reduction.value(), more, grid_.columns_at(corner_of(result)),
                     totals);
      more += grid_.most_columns();
      totals += grid_.most_columns();
    }
  }

  void write(const TileRunner& runner, std::int64_t result, const double* totals) const {
    const Corner corner = corner_of(result);
    for (const std::size_t o : reductions_) {
      void* to = runner.locate(static_cast<int>(group_.inputs.size() + o), corner).data;
      std::copy_n(totals, grid_.columns_at(corner), static_cast<float*>(to));
      totals += grid_.most_columns();
    }
  }

  FusedGroup group_;
  GroupTiles grid_;
  TileProgram program_;
  int threads_ = 1;
  std::vector<std::size_t> reductions_;  ///< The outputs that are reduced down the columns.
  std::int64_t results_ = 0;             ///< Bands of columns that they have.
  bool shares_results_ = false;
  std::int64_t totals_size_ = 0;
  std::size_t buffer_bytes_ = 0, thread_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Routine> make_routine(const CpuLibrary& library, const FusedGroup& group) {
  return std::make_unique<FusedRoutine>(group, library.threads);
}

}  // namespace trainer

#include "comm/world.h"

#include <fmt/format.h>
#include <mpi.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <numeric>
#include <utility>

#include "comm/deadline.h"
#include "comm/mpi_collective.h"
#include "comm/watchdog.h"

namespace trainer {
namespace {

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

/// Starts a non-blocking call, and waits for it where all waits happen.
template <class Call, class... Arguments>
void complete(Waiter& waiter, Call call, Arguments... arguments) {
  MPI_Request request = MPI_REQUEST_NULL;
  call(arguments..., MPI_COMM_WORLD, &request);
  waiter.wait("the other ranks", [&] {
    int done = 0;
    MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    return done != 0;
  });
}

std::vector<int> starts_of(const std::vector<int>& counts) {
  std::vector<int> starts(counts.size());
  std::exclusive_scan(counts.begin(), counts.end(), starts.begin(), 0);
  return starts;
}

}  // namespace

World::World(const Launcher& launcher) : launcher_(launcher), host_(host_name()) {
  if (launcher.speaks_mpi) {
    const double seconds = connect_timeout_seconds();
    const Deadline deadline(
        seconds, launcher.rank,
        RunError(fmt::format("the ranks did not reach each other within {:g} s.", seconds),
                 kMpiRemedy));
    int provided = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    MPI_Comm_size(MPI_COMM_WORLD, &size_);

    if (provided < MPI_THREAD_MULTIPLE && size_ > 1) {
      throw InputError(
          "this MPI does not let threads call it at once, as the watchdog must.",
          "Use one that is built with MPI_THREAD_MULTIPLE, as Open MPI is since version 3.");
    }

    MPI_Comm neighbours = MPI_COMM_NULL;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, rank_, MPI_INFO_NULL, &neighbours);
    MPI_Allreduce(&rank_, &host_id_, 1, MPI_INT, MPI_MIN, neighbours);
    int on_this_host = 0;
    MPI_Comm_size(neighbours, &on_this_host);
    crosses_hosts_ = on_this_host < size_;
    MPI_Comm_free(&neighbours);
  }
  launcher.require_one_job(size_);
}

World::~World() {
  if (!launcher_.speaks_mpi) return;
  // The watchdog stays until all ranks are done, and a deadline takes over from it.
  if (watchdog_ && size_ > 1) complete(waiter_, MPI_Ibarrier);
  std::optional<Deadline> deadline;
  if (std::exchange(watchdog_, nullptr)) {
    deadline.emplace(connect_timeout_seconds(), rank_,
                     RunError("the work is done, but the ranks did not part in time.",
                              "The results are whole."));
  }
  MPI_Finalize();
}

void World::start_watchdog(double seconds) {
  watchdog_ = std::make_unique<Watchdog>(*this, seconds);
}

void World::fail(const Error& error) {
  if (watchdog_) watchdog_->fail(error);
  report_alone(error, rank_);
  abort(error.code());
}

void World::together(const std::function<void()>& work) {
  Names mine;
  try {
    work();
  } catch (const std::exception&) {
    const Error error = current_error();
    mine = {error.what(), error.remedy(), std::to_string(static_cast<int>(error.code())), host_};
  }
  int failures = mine.empty() ? 0 : 1;
  if (size_ > 1) complete(waiter_, MPI_Iallreduce, MPI_IN_PLACE, &failures, 1, MPI_INT, MPI_SUM);
  if (failures == 0) return;

  const std::vector<Names> all = all_gather(mine);
  const auto first = std::ranges::find_if_not(all, &Names::empty);
  const Names& error = *first;
  // Where rank 0 is fine, the place may be the clue: a file that one host lacks, say.
  const std::string place =
      first == all.begin() ? "" : fmt::format("rank {} (host {}): ", first - all.begin(), error[3]);
  throw SharedError(Error(static_cast<ExitCode>(std::stoi(error[2])), place + error[0], error[1]));
}

void World::on_root(const std::function<void()>& work) {
  together([&] {
    if (is_root()) work();
  });
}

void World::broadcast(std::span<std::byte> bytes, int from) {
  constexpr std::size_t kLargestMessage = 1U << 30U;  // MPI counts in int.
  for (std::size_t done = 0; size_ > 1 && done < bytes.size(); done += kLargestMessage) {
    const auto count = static_cast<int>(std::min(kLargestMessage, bytes.size() - done));
    complete(waiter_, MPI_Ibcast, bytes.data() + done, count, MPI_BYTE, from);
  }
}

void World::broadcast(std::string& text) {
  std::size_t length = text.size();
  broadcast(std::as_writable_bytes(std::span(&length, 1)));
  text.resize(length);
  broadcast(std::as_writable_bytes(std::span(text)));
}

std::vector<Names> World::all_gather(const Names& mine) {
  if (size_ == 1) return {mine};
  std::string packed;
  for (const std::string& text : mine) packed.append(text, 0, text.find('\0')).push_back('\0');
  const auto length = static_cast<int>(packed.size());
  std::vector<int> lengths(size_);
  complete(waiter_, MPI_Iallgather, &length, 1, MPI_INT, lengths.data(), 1, MPI_INT);
  const std::vector<int> starts = starts_of(lengths);
  std::string all(starts.back() + lengths.back(), '\0');
  complete(waiter_, MPI_Iallgatherv, packed.data(), length, MPI_CHAR, all.data(), lengths.data(),
           starts.data(), MPI_CHAR);

  std::vector<Names> lists(size_);
  for (int r = 0; r < size_; ++r) {
    for (int at = starts[r]; at < starts[r] + lengths[r];) {
      at += static_cast<int>(lists[r].emplace_back(&all[at]).size()) + 1;
    }
  }
  return lists;
}

std::vector<float> World::gather(const float* mine, const std::vector<int>& counts) {
  if (size_ == 1) return {mine, mine + counts[0]};
  const std::vector<int> starts = starts_of(counts);
  std::vector<float> all(is_root() ? starts.back() + counts.back() : 0);
  complete(waiter_, MPI_Igatherv, mine, counts[rank_], MPI_FLOAT, all.data(), counts.data(),
           starts.data(), MPI_FLOAT, 0);
  return all;
}

void World::all_reduce(std::span<double> values) {
  if (size_ == 1) return;
  complete(waiter_, MPI_Iallreduce, MPI_IN_PLACE, values.data(), static_cast<int>(values.size()),
           MPI_DOUBLE, MPI_SUM);
}

std::unique_ptr<Collective> World::open_channel() {
  ensure(size_ > 1, "a channel joins several ranks");
  return make_mpi_collective(waiter_, crosses_hosts_);
}

void World::abort(ExitCode code) const {
  if (size_ > 1) MPI_Abort(MPI_COMM_WORLD, static_cast<int>(code));
  std::_Exit(static_cast<int>(code));
}

std::string World::mpi_version() {
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text{};
  int length = 0;
  MPI_Get_library_version(text.data(), &length);
  return split(split(text.data(), '\n').front(), ',').front();
}

}  // namespace trainer

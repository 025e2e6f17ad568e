#include "runtime/session.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "comm/channel_check.h"
#include "comm/cores.h"
#include "comm/deadline.h"
#include "comm/staged_collective.h"
#include "device/cpu/cpu_device.h"
#include "runtime/unused_hardware.h"

namespace trainer {
namespace {

using DeviceKind = Hardware::DeviceKind;
using Transport = Hardware::Transport;

/// Large enough to leave the transports' path for small messages.
constexpr std::size_t kTestSumCount = 1 << 16;

constexpr const char* kNcclRemedy =
    "Try NCCL_P2P_DISABLE=1, or NCCL_SOCKET_IFNAME with the network interface that all hosts "
    "share, or a newer NCCL; NCCL_DEBUG=WARN shows the details. --collectives mpi avoids NCCL.";

RankReports exchange(World& world, const RankReport& mine) {
  Names cores;
  for (const int core : mine.cores) cores.push_back(std::to_string(core));
  RankReports reports;
  for (const Names& fields : world.all_gather({std::to_string(mine.host_id), mine.host,
                                               join(mine.gpus), mine.why_no_gpu, join(cores)})) {
    RankReport& report = reports.emplace_back(
        RankReport{std::stoi(fields[0]), fields[1],
                   fields[2].empty() ? Names{} : split(fields[2], ','), fields[3]});
    for (const std::string& core : split(fields[4], ',')) report.cores.push_back(std::stoi(core));
  }
  return reports;
}

/// NCCL refuses two ranks on one card, unless NCCL_HOSTID puts each on a host of its own.
bool are_apart_for_nccl(World& world) {
  std::set<std::string> hosts;
  for (const Names& id : world.all_gather({environment("NCCL_HOSTID").value_or("")})) {
    if (!id[0].empty()) hosts.insert(id[0]);
  }
  return std::ssize(hosts) == world.size();
}

/// A position in the rank's own list.
int choose_gpu(const RankReports& ranks, int rank, bool may_share, Log& log) {
  try {
    return assign_gpus(ranks)[rank];
  } catch (const InputError&) {
    if (!may_share) throw;
  }
  log.note(
      "ranks share a GPU, as NCCL_HOSTID allows. That is for tests: it is slow, and each "
      "rank needs a --memory-limit that leaves room for the others.");
  return rank % static_cast<int>(ranks[rank].gpus.size());
}

}  // namespace

Session::Session(World& world, Log& log, const Hardware& hardware, const GpuLoader& load_gpus,
                 const std::string& command)
    : world_(world), log_(log), hardware_(hardware) {
  RankReport mine;
  world.together([&] { mine = survey(load_gpus); });
  reports_ = exchange(world, mine);
  bool on_gpus = false;
  world.together([&] { on_gpus = all_have_gpus(reports_); });
  if (on_gpus) {
    open_gpu();
  } else {
    open_cpu();
  }
  introduce_ranks();

  if (!on_gpus && hardware.device == DeviceKind::automatic) {
    log.note(fmt::format("running on the CPU, because {}.", mine.why_no_gpu));
  }
  const auto advice =
      on_gpus ? unused_gpu_advice(reports_, std::ssize(visible_gpus_), world.launcher(), command)
              : unused_core_advice(reports_, permitted_cores(), world.launcher());
  if (advice && (on_gpus || !hardware.threads)) log.note(*advice);
}

RankReport Session::survey(const GpuLoader& load_gpus) {
  RankReport report{.host_id = world_.host_id(),
                    .host = world_.host(),
                    .why_no_gpu = "it was started with --device cpu",
                    .cores = bound_cores()};
  if (hardware_.device == DeviceKind::cpu) return report;
  try {
    platform_ = load_gpus();
    visible_gpus_ = platform_->list();
    if (visible_gpus_.empty()) {
      throw InputError("no GPU is visible", "Check nvidia-smi and CUDA_VISIBLE_DEVICES.");
    }
  } catch (const Error& error) {
    if (hardware_.device == DeviceKind::cuda) {
      throw InputError(fmt::format("a GPU was asked for, but {}.", error.what()),
                       error.remedy() + " Or pass --device cpu.");
    }
    platform_.reset();
    why_no_gpu_ = error;
    report.why_no_gpu = error.what();
  }
  for (const int index : hardware_.gpus) {
    if (index >= std::ssize(visible_gpus_)) {
      throw InputError(fmt::format("--gpus asks for GPU {}, but this host shows {}.", index,
                                   counted(std::ssize(visible_gpus_), "GPU")),
                       "They count from 0. Check nvidia-smi and CUDA_VISIBLE_DEVICES.");
    }
    report.gpus.push_back(visible_gpus_[index].uuid);
  }
  if (hardware_.gpus.empty()) {
    for (const GpuInfo& gpu : visible_gpus_) report.gpus.push_back(gpu.uuid);
  }
  return report;
}

void Session::open_gpu() {
  const bool may_share = are_apart_for_nccl(world_);
  world_.together([&] {
    const int position = choose_gpu(reports_, world_.rank(), may_share, log_);
    gpu_index_ = hardware_.gpus.empty() ? position : hardware_.gpus[position];
  });
  double without_tf32 = visible_gpus_[gpu_index_].capability < 80 ? 1 : 0;
  world_.all_reduce({&without_tf32, 1});
  precision_ = hardware_.precision.value_or(without_tf32 > 0 ? Precision::fp32 : Precision::tf32);
  world_.together([&] {
    device_ =
        platform_->open(gpu_index_, {precision_, 1, hardware_.tune, hardware_.channels_first});
  });
  uses_nccl_ = hardware_.transport != Transport::mpi;
  if (!uses_nccl_ && world_.size() > 1) {
    log_.note("the all-reduce goes through host memory and MPI, as asked. NCCL is faster.");
  }
}

void Session::open_cpu() {
  precision_ = hardware_.precision.value_or(Precision::fp32);
  const int fair_count = thread_count(reports_, world_.rank(), processor_quota());
  const auto from_environment = parse_integer(environment("OMP_NUM_THREADS").value_or(""));
  threads_ = hardware_.threads.value_or(static_cast<int>(
      std::clamp<std::int64_t>(from_environment.value_or(fair_count), 1, fair_count)));
  world_.together([&] {
    if (hardware_.transport == Transport::nccl) {
      throw InputError("--collectives nccl needs GPUs, but this job runs on the CPU.",
                       "Leave it out.");
    }
    device_ = open_cpu_device({precision_, threads_});
  });
  if (!hardware_.threads && threads_ < fair_count) {
    log_.note(fmt::format("OMP_NUM_THREADS holds each rank to {} of its {} cores.", threads_,
                          fair_count));
  }
  if (hardware_.tune || hardware_.cuda_graph) {
    log_.note("--tune and --cuda-graph do nothing on the CPU.");
  }
}

void Session::introduce_ranks() {
  const DeviceInfo& info = device_->info();
  for (const Names& fields :
       world_.all_gather({world_.host(), info.id, info.name, std::to_string(threads_),
                          std::to_string(info.memory_bytes)})) {
    const RankInfo& rank = ranks_.emplace_back(
        RankInfo{fields[0], fields[1], fields[2], std::stoi(fields[3]), std::stoll(fields[4])});
    log_.say(fmt::format("Rank {} of {}: host {}, {} ({}), {} of {}memory, {}", ranks_.size() - 1,
                         world_.size(), rank.host, rank.device, rank.device_name,
                         format_bytes(rank.memory_bytes), platform_ ? "" : "host ",
                         counted(rank.threads, "thread")));
  }
}

Collective& Session::channel(Purpose purpose, std::size_t bytes) {
  if (channels_.contains(purpose)) return *channels_[purpose];
  std::unique_ptr<Collective> channel;
  try {
    if (uses_nccl_) channel = open_nccl(bytes);
  } catch (const SharedError& error) {
    nccl_failure_ = RunError(error.what(), kNcclRemedy);
    if (hardware_.transport == Transport::nccl) throw SharedError(*nccl_failure_);
    log_.note(
        fmt::format("{} So the all-reduce goes through host memory and MPI, which is slower. {}",
                    error.what(), kNcclRemedy));
    uses_nccl_ = false;
  }
  if (!channel) channel = open_mpi();
  return *(channels_[purpose] = std::move(channel));
}

std::unique_ptr<Collective> Session::open_nccl(std::size_t bytes) {
  std::string id;
  world_.on_root([&] { id = platform_->new_communicator_id(); });
  world_.broadcast(id);
  // A rank whose peer has failed gets no error, so only the time limit brings it back.
  const auto in_time = [&](const std::function<void()>& work) {
    world_.together([&] {
      const double seconds = hardware_.connect_seconds;
      const Waiter::Limit limit(world_.waiter(), seconds);
      std::optional<Deadline> deadline;
      if (platform_->joining_blocks()) {
        deadline.emplace(
            seconds, world_.rank(),
            RunError(fmt::format("NCCL did not connect the ranks within {:g} s.", seconds),
                     kNcclRemedy));
      }
      work();
    });
  };
  std::unique_ptr<Collective> channel;
  in_time([&] {
    channel = platform_->join(*device_, id, world_.rank(), world_.size(), world_.waiter());
  });
  // NCCL picks an algorithm by the size, and connects each when it is first used.
  constexpr std::size_t kSmallestCount = 128;
  for (std::size_t count = largest_test_all_reduce(bytes); count >= kSmallestCount; count /= 8) {
    in_time([&] { check_channel(*channel, *device_, world_, count); });
  }
  return channel;
}

/// In floats. It must fit on every card, and beyond 64 MiB NCCL does nothing new.
std::size_t Session::largest_test_all_reduce(std::size_t bytes) {
  std::size_t room = 0;
  world_.together([&] { room = (device_->free_bytes() - device_->info().scratch_bytes) / 4; });
  bytes = std::min(bytes, std::size_t{64} << 20U);
  for (const Names& rank : world_.all_gather({std::to_string(room)})) {
    bytes = std::min<std::size_t>(bytes, std::stoull(rank[0]));
  }
  return std::max(bytes / sizeof(float), kTestSumCount);
}

std::unique_ptr<Collective> Session::open_mpi() {
  const double seconds = hardware_.connect_seconds;
  const Deadline deadline(
      seconds, world_.rank(),
      RunError(fmt::format("a test all-reduce did not finish within {:g} s.", seconds),
               kMpiRemedy));
  std::unique_ptr<Collective> channel = world_.open_channel();
  if (platform_) channel = stage_through_host(*device_, std::move(channel), world_.waiter());
  world_.together([&] { check_channel(*channel, *device_, world_, kTestSumCount); });
  return channel;
}

void Session::report_notices() {
  Names& said = reported_notices_;
  for (const Names& notices : world_.all_gather(device_->notices())) {
    for (const std::string& notice : notices) {
      if (std::ranges::count(said, notice) == 0) log_.note(said.emplace_back(notice));
    }
  }
}

void Session::abandon() {
  for (const auto& [purpose, channel] : channels_) channel->abandon();
}

}  // namespace trainer

#include <algorithm>
#include <numeric>

#include "comm/deadline.h"
#include "job/readers.h"
#include "job/setting_values.h"

namespace trainer {
namespace {

constexpr int kMaxGpus = 1024;
constexpr int kMaxThreads = 1024;

/// "all", a count, or a list. "2," is the list of GPU 2 alone.
std::vector<int> read_gpus(const Config& value) {
  if (value.text == "all") return {};
  const auto refuse = [&] {
    value.refuse("'all', a count, or different GPUs such as 0,2",
                 "For one particular GPU, end with a comma: --gpus 0,");
  };
  std::vector<int> gpus;
  if (const auto count = parse_integer(value.text)) {
    if (*count < 1 || *count > kMaxGpus) refuse();
    gpus.resize(*count);
    std::iota(gpus.begin(), gpus.end(), 0);
    return gpus;
  }
  Names numbers = value.names();
  if (!numbers.empty() && numbers.back().empty()) numbers.pop_back();
  for (const std::string& number : numbers) {
    const std::int64_t index = parse_integer(number).value_or(-1);
    if (index < 0 || index >= kMaxGpus || std::ranges::count(gpus, index) > 0) refuse();
    gpus.push_back(static_cast<int>(index));
  }
  if (gpus.empty()) refuse();
  return gpus;
}

}  // namespace

Hardware read_hardware(const Config& settings) {
  const auto choice = [&](const char* key, const Names& names) {
    return settings.find(key) ? settings.at(key).choice(names) : 0;
  };
  Hardware hardware{
      .device = static_cast<Hardware::DeviceKind>(choice("device", {"auto", "cpu", "cuda"})),
      .transport = static_cast<Hardware::Transport>(choice("collectives", {"auto", "nccl", "mpi"})),
      .connect_seconds = connect_timeout_seconds(),
      .tune = is_on(settings, "tune"),
      .cuda_graph = is_on(settings, "cuda-graph"),
      .channels_first = choice("cudnn-layout", {"auto", "channels-first"}) == 1};
  hardware.stall_seconds = duration_of(settings, "stall-timeout", hardware.stall_seconds);
  if (const Config* precision = settings.find("precision")) {
    hardware.precision =
        static_cast<Precision>(precision->choice({kPrecisionNames.begin(), kPrecisionNames.end()}));
  }
  if (const Config* threads = settings.find("threads")) {
    hardware.threads = static_cast<int>(threads->integer(1, kMaxThreads));
  }
  if (const Config* gpus = settings.find("gpus")) {
    if (hardware.device == Hardware::DeviceKind::cpu) {
      throw InputError("--gpus and --device cpu contradict each other.", "Keep one of them.");
    }
    hardware.device = Hardware::DeviceKind::cuda;
    hardware.gpus = read_gpus(*gpus);
  }
  return hardware;
}

}  // namespace trainer

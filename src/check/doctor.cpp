#include "check/doctor.h"

#include <fmt/format.h>

#include "check/comparisons.h"
#include "check/library_cases.h"
#include "comm/channel_check.h"
#include "comm/cores.h"
#include "device/cpu/cpu_device.h"
#include "device/program.h"
#include "graph/operations/elementwise.h"
#include "graph/operations/reduction.h"
#include "runtime/unused_hardware.h"

namespace trainer {
namespace {

using enum Finding::Status;

constexpr const char* kGpuRemedy =
    "Do not train with this until it passes. Try another card, or --cudnn-layout channels-first, "
    "and report it with 'trainer doctor --json'.";

/// Measures every case, and sums them up in one finding.
template <class Problem, class Measure>
Finding run_cases(const std::string& check, const std::string& subject, double tolerance,
                  const std::vector<Problem>& cases, const Measure& measure, const char* remedy) {
  double worst = 0;
  Names failures;
  for (const Problem& problem : cases) {
    try {
      const double error = measure(problem);
      worst = std::max(worst, error);
      if (error > tolerance) {
        failures.push_back(fmt::format("{} (error {:.1e})", problem.name, error));
      }
    } catch (const Error& error) {
      failures.push_back(fmt::format("{} ({})", problem.name, error.what()));
    }
  }
  if (failures.empty()) {
    return {check, ok,
            fmt::format("{}: {}, largest error {:.1e}", subject, counted(std::ssize(cases), "case"),
                        worst)};
  }
  const std::size_t count = failures.size();
  failures.resize(std::min<std::size_t>(count, 4));
  return {check, failed,
          fmt::format("{}: {} of {} are wrong, such as {}", subject, count, cases.size(),
                      join(failures)),
          remedy};
}

class Doctor {
 public:
  Doctor(Session& session, Findings& findings)
      : session_(session),
        world_(session.world()),
        findings_(findings),
        who_(fmt::format("rank {}, {}", world_.rank(), session.device().info().id)) {}

  void describe_placement(const std::string& command) {
    const GpuPlatform* platform = session_.gpu_platform();
    const DeviceInfo& info = session_.device().info();
    findings_.push_back(
        {"placement", ok,
         fmt::format("{}: {} with {} on host {}, bound to {}, {}", who_, info.name,
                     format_bytes(info.memory_bytes), world_.host(),
                     counted(std::ssize(session_.reports()[world_.rank()].cores), "core"),
                     counted(session_.ranks()[world_.rank()].threads, "thread"))});
    if (!world_.is_root()) return;
    if (const auto advice =
            unused_core_advice(session_.reports(), permitted_cores(), world_.launcher())) {
      findings_.push_back({"placement", note, "some cores go unused", *advice});
    }
    const std::int64_t visible = platform ? std::ssize(platform->list()) : 0;
    if (const auto advice =
            unused_gpu_advice(session_.reports(), visible, world_.launcher(), command)) {
      findings_.push_back({"placement", note, "some GPUs were not checked", *advice});
    }
  }

  void check_cpu() {
    std::vector<Case> cases = operation_cases();
    std::erase_if(cases, [](const Case& problem) { return !problem.has_gradients(); });
    findings_.push_back(run_cases(
        "gradients", who_ + " against finite differences", kGradientTolerance, cases,
        [&](const Case& problem) { return gradient_error(problem, session_.device()); },
        "Report it with 'trainer doctor --json'. If only recurrent layers fail, try "
        "ONEDNN_MAX_CPU_ISA=AVX2 or another oneDNN."));
    for (const Precision precision : {Precision::fp32, Precision::bf16}) {
      try {
        const std::unique_ptr<Device> cpu =
            open_cpu_device({precision, session_.ranks()[world_.rank()].threads});
        check_libraries(*cpu, precision, *cpu,
                        "Try ONEDNN_MAX_CPU_ISA=AVX2 or another oneDNN, and report it with "
                        "'trainer doctor --json'.");
      } catch (const InputError&) {
        // No job runs in a precision that the processor lacks.
      }
    }
  }

  void check_libraries(Device& device, Precision precision, Device& cpu, const char* remedy) {
    constexpr unsigned kSeeds = 24;
    const std::vector<LibraryCase> cases = library_cases(kSeeds);
    findings_.push_back(run_cases(
        "libraries", fmt::format("{} in {} against plain loops", who_, name_of(precision)),
        plain_tolerance(precision), cases,
        [&](const LibraryCase& problem) { return plain_error(problem, device, precision, cpu); },
        remedy));
  }

  /// Whether its kernels are right shows in the operations, which run fused if this passes.
  void check_compiler() {
    Device& device = session_.device();
    Graph graph;
    const TensorId x = graph.source({{64, 64}}, Location{Region::input});
    store(graph, mean(graph, affine(graph, x, 2, 1), {0}), {Region::results});
    const Program program(fuse(std::move(graph), fusion_target(device)), device);
    try {
      device.build_kernels();
      findings_.push_back({"compiler", ok, who_ + ": a kernel from NVRTC loads"});
    } catch (const RunError& error) {
      device.trusted.groups = false;
      findings_.push_back(
          {"compiler", failed,
           fmt::format("{}: {} Jobs run unfused, which is slower.", who_, error.what()),
           error.remedy()});
    }
  }

  void check_gpu() {
    check_compiler();
    const std::vector<Case> cases = operation_cases();
    const std::unique_ptr<Device> cpu = open_cpu_device({});
    for (const Precision precision :
         {Precision::fp32, Precision::tf32, Precision::bf16, Precision::fp16}) {
      const std::unique_ptr<Device> gpu = open_gpu(precision);
      if (!gpu) continue;
      gpu->trusted = session_.device().trusted;
      request_kernels(cases, *gpu, precision);
      findings_.push_back(run_cases(
          "operations", fmt::format("{} in {} against the CPU", who_, name_of(precision)),
          parity_tolerance(precision), cases,
          [&](const Case& problem) { return parity_error(problem, *gpu, precision, *cpu); },
          kGpuRemedy));
      check_libraries(*gpu, precision, *cpu, kGpuRemedy);
      for (const std::string& notice : gpu->notices()) {
        findings_.push_back({"operations", note,
                             fmt::format("{} in {}: {}", who_, name_of(precision), notice),
                             "Nothing to mend. Another precision or a newer cuDNN may be faster."});
      }
    }
    // Not zero: a card may have no deterministic algorithm for some case.
    constexpr double kRounding = 1e-5;
    findings_.push_back(run_cases(
        "replay", who_ + ", CUDA graphs against eager steps", kRounding, cases,
        [&](const Case& problem) { return replay_error(problem, session_.device()); },
        "Train without --cuda-graph, and report it with 'trainer doctor --json'."));
  }

  void check_all_reduce() {
    constexpr std::size_t kCount = 4U << 20U;
    Collective& channel = session_.channel(Session::Purpose::gradients, kCount * sizeof(float));
    if (const std::optional<Error>& error = session_.nccl_failure(); error && world_.is_root()) {
      findings_.push_back({"all-reduce", failed, error->what(), error->remedy()});
    }
    // The first all-reduce of a size sets up buffers and connections.
    double seconds = 0;
    for (int round = 0; round < 2; ++round) {
      world_.together([&] {
        const Waiter::Limit limit(world_.waiter(), session_.hardware().connect_seconds);
        seconds = check_channel(channel, session_.device(), world_, kCount);
      });
    }
    if (!world_.is_root()) return;
    const double bytes = kCount * sizeof(float);
    findings_.push_back(
        {"all-reduce", ok,
         fmt::format("{} over {} ranks with {}: right, in {:.1f} ms, {:.2f} GB/s",
                     format_bytes(kCount * sizeof(float)), world_.size(),
                     session_.uses_nccl() ? "NCCL" : "MPI", 1e3 * seconds, bytes / seconds / 1e9)});
  }

 private:
  std::unique_ptr<Device> open_gpu(Precision precision) {
    try {
      return session_.gpu_platform()->open(
          session_.gpu_index(),
          {.precision = precision, .channels_first = session_.hardware().channels_first});
    } catch (const InputError& error) {
      findings_.push_back({"operations", note, who_ + ": " + error.what(), error.remedy()});
      return nullptr;
    }
  }

  Session& session_;
  World& world_;
  Findings& findings_;
  std::string who_;
};

/// Before any card is opened, so that the report of one that cannot be still has them.
void add_gpu_versions(const GpuLoader& load_gpus, Findings& findings) {
  try {
    findings.push_back({"versions", ok, load_gpus()->versions()});
  } catch (const Error&) {
    // The session finds the same, and that is reported.
  }
}

Findings from_all_ranks(World& world, const Findings& mine) {
  Names fields;
  for (const Finding& finding : mine) {
    fields.insert(fields.end(), {finding.check, std::to_string(static_cast<int>(finding.status)),
                                 finding.detail, finding.remedy});
  }
  Findings all;
  for (const Names& theirs : world.all_gather(fields)) {
    for (std::size_t i = 0; i < theirs.size(); i += 4) {
      all.push_back({theirs[i], static_cast<Finding::Status>(std::stoi(theirs[i + 1])),
                     theirs[i + 2], theirs[i + 3]});
    }
  }
  return all;
}

}  // namespace

Findings examine(World& world, const Hardware& hardware, const GpuLoader& load_gpus,
                 const std::string& command) {
  Findings findings;
  if (world.is_root() && hardware.device != Hardware::DeviceKind::cpu) {
    add_gpu_versions(load_gpus, findings);
  }
  const char* check = "placement";
  try {
    Log silent(false);
    Session session(world, silent, hardware, load_gpus, command);
    if (const std::optional<Error>& why = session.why_no_gpu()) {
      const bool is_broken = why->code() == ExitCode::failed;
      if (is_broken || world.is_root()) {
        findings.push_back(
            {"gpu", is_broken ? failed : note,
             fmt::format("none on {}, because {}; checking the CPU", world.host(), why->what()),
             why->remedy()});
      }
    }
    Doctor doctor(session, findings);
    world.together([&] { doctor.describe_placement(command); });
    check = "operations";
    world.together([&] { session.gpu_platform() ? doctor.check_gpu() : doctor.check_cpu(); });
    check = "all-reduce";
    if (world.size() > 1) doctor.check_all_reduce();
  } catch (const SharedError& error) {
    if (world.is_root()) findings.push_back({check, failed, error.what(), error.remedy()});
  }
  return from_all_ranks(world, findings);
}

}  // namespace trainer

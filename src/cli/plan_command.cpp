#include <fmt/format.h>

#include <algorithm>

#include "cli/commands.h"
#include "comm/cores.h"
#include "device/cpu/cpu_device.h"
#include "device/machine.h"
#include "job/job_reader.h"
#include "report/plan_rehearsal.h"

namespace trainer {
namespace {

using DeviceKind = Hardware::DeviceKind;

/// The device that a run would take, as far as it is here.
class PlannedDevice {
 public:
  PlannedDevice(const Invocation& invocation, int ranks) : hardware_(invocation.hardware) {
    site_.ranks = ranks;
    if (const Config* card = invocation.settings.find("card")) {
      if (hardware_.device == DeviceKind::cpu) {
        throw InputError("--card and --device cpu contradict each other.", "Keep one of them.");
      }
      describe_gpu(invocation, card->choice({kDescribedCards.begin(), kDescribedCards.end()}));
    } else if (hardware_.device == DeviceKind::cpu || !open_gpu(invocation.load_gpus)) {
      hardware_.device == DeviceKind::cuda ? describe_gpu(invocation, 0) : open_cpu();
    }
  }

  const Site& site() const { return site_; }

  /// The fallbacks that a run would take, of those that planning has met.
  Names notices() const {
    if (described_) return described_->notices();
    return device_ ? device_->notices() : Names{};
  }

 private:
  void describe_gpu(const Invocation& invocation, std::size_t card) {
    site_.precision = hardware_.precision.value_or(Precision::tf32);
    try {
      if (!platform_) platform_ = load_cuda_libraries();
      described_ = platform_->describe(card, {site_.precision, 1, false, hardware_.channels_first});
    } catch (const Error& error) {
      std::string cause = error.what();
      if (!cause.ends_with('.')) cause += '.';
      invocation.log.note("cuDNN's workspaces are estimates, because " + cause);
      site_.machine = absent_gpu();
      site_.device_name = "a GPU";
      return;
    }
    site_.machine = machine_of(*described_);
    site_.device_name = described_->name();
    if (invocation.settings.find("card")) return;
    invocation.log.note(fmt::format(
        "there is no GPU here, so cuDNN plans for {}. --card names another.", described_->name()));
  }

  bool open_gpu(const GpuLoader& load_gpus) {
    std::vector<GpuInfo> gpus;
    try {
      platform_ = load_gpus();
      gpus = platform_->list();
    } catch (const Error&) {
      return false;  // `trainer doctor` says why.
    }
    const int index = hardware_.gpus.empty() ? 0 : hardware_.gpus[0];
    if (index >= std::ssize(gpus)) return false;
    site_.precision = hardware_.precision.value_or(gpus[index].capability < 80 ? Precision::fp32
                                                                               : Precision::tf32);
    device_ = platform_->open(index, {site_.precision, 1, false, hardware_.channels_first});
    describe(1);
    return true;
  }

  void open_cpu() {
    const auto cores = static_cast<int>(
        std::min(static_cast<double>(bound_cores().size()), processor_quota().value_or(1e6)));
    const int threads = hardware_.threads.value_or(std::max(cores / site_.ranks, 1));
    site_.precision = hardware_.precision.value_or(Precision::fp32);
    device_ = open_cpu_device({site_.precision, threads});
    describe(threads);
  }

  void describe(int threads) {
    site_.machine = machine_of(*device_, threads);
    site_.device_name = site_.machine.is_gpu ? device_->info().name : "the CPU";
    site_.usable_bytes = usable_bytes(*device_, site_.ranks);
  }

  const Hardware& hardware_;
  std::unique_ptr<GpuPlatform> platform_;
  std::unique_ptr<Device> device_;
  std::unique_ptr<DescribedGpu> described_;
  Site site_;
};

int read_ranks(const Invocation& invocation) {
  constexpr int kMostRanks = 65'536;
  if (const Config* ranks = invocation.settings.find("ranks")) {
    return static_cast<int>(ranks->integer(1, kMostRanks));
  }
  for (const char* key : {"memory-limit", "shares"}) {
    const Config* list = invocation.settings.find(key);
    if (list && list->names().size() > 1) return static_cast<int>(list->names().size());
  }
  return std::max<int>(invocation.world.size(), static_cast<int>(invocation.hardware.gpus.size()));
}

/// The loss changes memory only a little, and a plan should not have to ask for one.
const char* likely_loss(const Model& model) {
  const auto has_classes = [](const ModelOutput& output) {
    return output.gives_probabilities && output.shape.back() > 1;
  };
  return std::ranges::all_of(model.outputs(), has_classes) ? "sparse_categorical_crossentropy"
                                                           : "mean_squared_error";
}

DataOutline outline_data(const Job& job, bool has_data, const Invocation& invocation) {
  if (has_data && invocation.world.size() == 1) {
    const TrainingData data = job.task()->open_training_data(invocation.world, invocation.log);
    return {data.training->dataset().fields(),
            data.validation ? std::optional(data.validation->dataset().fields()) : std::nullopt,
            data.training->dataset().size(),
            larger_of(data.training->dataset().memory(),
                      data.validation ? data.validation->dataset().memory() : LoaderMemory{})};
  }
  DataOutline outline{job.task()->fields_without_data()};
  if (job.data.has_validation()) outline.validation = outline.training;
  return outline;
}

PlanReport plan(const Invocation& invocation) {
  Config settings = invocation.settings;
  if (!settings.find("networks")) {
    const Model model(edit_model(settings).description);
    if (std::ranges::count(model.variables(), Variable::Role::trainable, &Variable::role) == 0) {
      invocation.log.note("the model has nothing to train, so there is no step to plan.");
      return outline_model(model);
    }
    if (!settings.find("loss") && !model.own_objective()) {
      settings.set("loss", Config::scalar(likely_loss(model)));
    }
  }
  std::error_code missing;
  const Config* path = settings.find("data");
  const bool has_data = path && std::filesystem::exists(path->string(), missing);
  if (path && !has_data) {
    invocation.log.note(path->text + " is not here, so the inputs count as floats.");
  }
  if (!path) settings.set("data", Config::scalar("."));
  Job job = read_job(settings, command_train);
  job.data.fills_cache = false;

  std::optional<DataOutline> data;
  try {
    data = outline_data(job, has_data, invocation);
    data->validates_on_all = job.loop.validates_on_all;
  } catch (const InputError&) {
    if (has_data || !job.model.has_free_sizes()) throw;
    invocation.log.note("the input has free sizes. To plan memory, pass --input-shape or --data.");
    return outline_model(job.model);
  }
  const PlannedDevice device(invocation, read_ranks(invocation));
  PlanReport report = report_plan(step_spec_of(job), *data, device.site(), invocation.log);
  for (const std::string& notice : device.notices()) invocation.log.note(notice);
  return report;
}

}  // namespace

ExitCode plan_command(const Invocation& invocation) {
  PlanReport report;
  const auto work = [&] { report = plan(invocation); };
  invocation.world.size() == 1 ? work() : invocation.world.on_root(work);
  invocation.print(invocation.wants_json() ? to_json(report) : to_string(report));
  return ExitCode::done;
}

}  // namespace trainer

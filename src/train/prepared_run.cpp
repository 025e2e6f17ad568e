#include "train/prepared_run.h"

#include <fmt/format.h>

#include "formats/yaml.h"

namespace trainer {

PreparedRun::PreparedRun(const Job& given, Session& session)
    : job(given),
      map(job),
      data(job.task->open_training_data(job, session.world(), session.log())),
      engine(session) {
  World& world = session.world();
  world.on_root([&] {
    recorder.emplace(job, map, session.log(), world.waiter())
        .remember(data.training->facts().descriptions, std::exchange(data.exposures, {}));
  });
  std::optional<Snapshot> snapshot;
  world.together([&] { snapshot.emplace(job, map, job.optimizer.slot_names()); });
  restore(*snapshot);
  std::size_t limit = 0;
  engine.compile_checked([&, saved = progress.split] {
    progress.split = saved;
    return limit = compile();
  });
  engine.start();
  snapshot->distribute(engine);
  upload_optimizer_settings();
  session.log().say(
      fmt::format("Model: {}, {}; {}, batch {}, {} planned on rank 0",
                  counted(static_cast<std::int64_t>(job.model.layer_count()), "layer"),
                  counted(job.model.parameter_count(), "parameter"), name_of(session.precision()),
                  job.batch_size, format_bytes(engine.planned_bytes())));
  // A GPU's weights must be copied to the host in any case.
  const std::size_t spare =
      session.gpu_platform() ? SIZE_MAX : limit - std::min(limit, engine.planned_bytes());
  world.on_root([&] { recorder->begin(progress, spare); });
}

void PreparedRun::restore(Snapshot& snapshot) {
  constexpr float kFirstLossScale = 32768;  // Keras's.
  const Session& session = engine.session();
  std::string text;
  session.world().on_root([&] {
    Progress fresh{.learning_rate = job.optimizer.learning_rate,
                   .running = Totals::zero(*job.objective),
                   .precision = std::string(name_of(session.precision())),
                   .data_fingerprint = data.fingerprint};
    if (session.precision() == Precision::fp16) fresh.device_state.loss_scale = kFirstLossScale;
    text = to_yaml(recorder->restore(fresh, snapshot).to_config());
  });
  session.world().broadcast(text);
  progress = Progress::from_config(parse_yaml(text, "progress"));
}

std::size_t PreparedRun::compile() {
  World& world = engine.session().world();
  StepPlanner planner =
      open_planner(engine.session(), job, map, data.training->dataset(), nullptr,
                   data.validation ? data.validation->dataset().memory() : LoaderMemory{});
  world.together([&] {
    if (!data.validation) return;
    const Dataset& held_out = data.validation->dataset();
    Validation::make_room(planner, held_out.fields(), held_out.size(), world.rank(), world.size());
  });
  training =
      plan_training(engine, planner, data.training->dataset(), progress.position, progress.split);
  if (data.validation) {
    validation.emplace(engine, planner, *data.validation, progress.split.local_batches[0]);
  }
  return planner.limit();
}

void PreparedRun::upload_optimizer_settings() {
  std::vector<float> factors(map.rate_factor_count());
  for (const std::size_t v : map.layout().trainable()) {
    const Variable& variable = job.model.variables()[v];
    std::fill_n(&factors[map.layout().offset(v) / kAlignment],
                aligned(TensorSpec{variable.shape}.bytes()) / kAlignment, variable.rate_factor);
  }
  engine.write(MemoryMap::kRateFactors, std::as_bytes(std::span(factors)));
  engine.write(MemoryMap::kStepState, std::as_bytes(std::span(&progress.device_state, 1)));
}

}  // namespace trainer

#include "runtime/speed_trial.h"

#include <algorithm>
#include <cstring>

#include "base/stopwatch.h"
#include "runtime/compiled_step.h"

namespace trainer {

double measure_speed(Session& session, const StepPlanner& planner, const BatchLayout& fields,
                     LocalBatch local_batch) {
  constexpr double kSeconds = 1;
  World& world = session.world();
  Engine engine(session);
  CompiledStep step;
  Buffer batch;
  const auto plan = [&] {
    local_batch = {std::max<std::int64_t>(local_batch.size, 1), local_batch.global_size, false};
    // Without savings where possible, as their cost is reckoned apart.
    local_batch.size = std::max<std::int64_t>(
        planner.largest_local_batch(fields, local_batch, local_batch.size, false), 1);
    step = compile(engine, planner, fields, local_batch);
    batch = session.device().allocate_pinned(step.batch_bytes());
    std::memset(batch.get(), 0, step.batch_bytes());
  };
  engine.compile_checked([&] {
    world.together(plan);
    return planner.limit();
  });
  engine.start();
  const std::vector<kernels::StepInput> inputs(planner.compiler().spec.phases.size());
  const auto run = [&] {
    step.submit(engine, inputs, batch.get());
    engine.collect();
  };
  world.together(run);  // The first one also loads kernels and touches memory.

  const Stopwatch stopwatch;
  std::int64_t samples = 0;
  double seconds = 0;
  world.together([&] {
    for (; seconds < kSeconds; seconds = stopwatch.seconds()) {
      run();
      samples += local_batch.size;
    }
  });
  return static_cast<double>(samples) / seconds;
}

}  // namespace trainer

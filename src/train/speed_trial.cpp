#include "train/speed_trial.h"

#include <algorithm>
#include <cstring>

#include "base/stopwatch.h"
#include "train/compiled_step.h"
#include "train/memory_advice.h"

namespace trainer {

double measure_speed(Session& session, const StepPlanner& planner, const BatchLayout& fields,
                     BatchShare share) {
  constexpr double kSeconds = 1;
  World& world = session.world();
  Engine engine(session);
  CompiledStep step;
  Buffer batch;
  const auto plan = [&] {
    share = {std::max<std::int64_t>(share.local, 1), share.global, false};
    // Without savings where possible, as their cost is reckoned apart.
    share.local =
        std::max<std::int64_t>(planner.largest_share(fields, share, share.local, false), 1);
    std::optional<PlannedStep> planned = planner.choose(fields, share);
    if (!planned) throw refuse_training(planner, fields, share, world.rank());
    const BatchLayout layout = with_capacity(fields, share.local);
    step = CompiledStep(engine, std::move(planned->graphs), layout);
    batch = session.device().allocate_pinned(step.batch_bytes());
    std::memset(batch.get(), 0, step.batch_bytes());
  };
  engine.compile_checked([&] {
    world.together(plan);
    return planner.limit();
  });
  engine.start();
  const auto run = [&] {
    step.submit(engine, {}, batch.get());
    engine.collect();
  };
  world.together(run);  // The first one also loads kernels and touches memory.

  const Stopwatch stopwatch;
  std::int64_t samples = 0;
  double seconds = 0;
  world.together([&] {
    for (; seconds < kSeconds; seconds = stopwatch.seconds()) {
      run();
      samples += share.local;
    }
  });
  return static_cast<double>(samples) / seconds;
}

}  // namespace trainer

#include "train/pass.h"

#include <algorithm>
#include <cstring>

namespace trainer {

Pass::Pass(Engine& engine, const Dataset& data, std::int64_t batch_size, Team team,
           const GraphBuilder& build, std::int64_t resume_position)
    : engine_(engine),
      data_(data),
      batch_size_(std::min(batch_size, data.size())),
      team_(team),
      layout_(data.layout(share_of(batch_size_, team.rank, team.size).count,
                          sizeof(kernels::StepInput))) {
  for (const std::int64_t global :
       {batch_size_, data.size() % batch_size_, (data.size() - resume_position) % batch_size_}) {
    if (global == 0 || programs_.contains(global)) continue;
    const BatchShare share{share_of(global, team.rank, team.size).count, global, team.size > 1};
    programs_[global] = engine.compile(build(layout_, share));
  }
  engine.reserve(Region::input, layout_.bytes);
  ring_ = engine.session().device().allocate_pinned(kRingDepth * layout_.bytes);
  std::memset(ring_.get(), 0, kRingDepth * layout_.bytes);
}

Sweep::Sweep(Pass& pass, SampleOrder order, std::int64_t first_position, std::int64_t batches)
    : pass_(pass),
      order_(order),
      first_position_(first_position),
      batches_(batches),
      loader_(batches, Pass::kRingDepth, [this](std::int64_t index) { fill(index); }) {}

Sweep::Batch Sweep::batch(std::int64_t index) const {
  const std::int64_t first = first_position_ + index * pass_.batch_size_;
  const std::int64_t count = std::min(pass_.batch_size_, pass_.data_.size() - first);
  return {{first, count},
          share_of(count, pass_.team_.rank, pass_.team_.size),
          pass_.ring_.get() + index % Pass::kRingDepth * pass_.layout_.bytes};
}

void Sweep::fill(std::int64_t index) const {
  const Batch next = batch(index);
  for (std::int64_t row = 0; row < next.local.count; ++row) {
    pass_.data_.read(order_[next.global.first + next.local.first + row], pass_.layout_, next.memory,
                     row);
  }
}

void Sweep::run(const Hooks& hooks) {
  while (!finished()) {
    submit(hooks);
    if (pass_.engine_.in_flight() == Engine::kMaxInFlight) collect(hooks);
    if (hooks.pause && hooks.pause()) break;
  }
  while (collected_ < submitted_) collect(hooks);
}

void Sweep::submit(const Hooks& hooks) {
  const std::int64_t index = submitted_++;
  pass_.engine_.session().world().waiter().wait("the loader",
                                                [&] { return loader_.settled(index); });
  const Batch next = batch(index);
  kernels::StepInput input{.first_position = static_cast<std::uint32_t>(next.local.first)};
  input.requests[kernels::request_halt] = loader_.error(index) ? 1 : 0;
  if (hooks.prepare) hooks.prepare(input);
  std::memcpy(next.memory, &input, sizeof input);
  pass_.engine_.submit(pass_.programs_.at(next.global.count), {next.memory, pass_.layout_.bytes});
}

void Sweep::collect(const Hooks& hooks) {
  const std::int64_t index = collected_++;
  const std::byte* results = pass_.engine_.collect();
  loader_.release();
  const Batch done = batch(index);
  hooks.consume({done.global.count, done.local.count, loader_.error(index), results});
}

}  // namespace trainer

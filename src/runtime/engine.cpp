#include "runtime/engine.h"

#include <algorithm>

#include "device/self_check/self_check.h"

namespace trainer {

Engine::Engine(Session& session) : session_(session), device_(session.device()) {}

Engine::ProgramId Engine::compile(Graph graph) {
  ensure(!slots_[0].finished, "all programs are compiled before memory is allocated");
  const MemoryPlan& plan = programs_.emplace_back(std::move(graph), device_).program.plan();
  for (std::size_t r = 0; r < kRegionCount; ++r) {
    reserve(static_cast<Region>(r), plan.bytes.values[r]);
  }
  return programs_.size() - 1;
}

void Engine::reserve(Region region, std::size_t bytes) {
  bytes_[region] = std::max(bytes_[region], aligned(bytes));
}

void Engine::compile_checked(const std::function<std::size_t()>& plan) {
  World& world = session_.world();
  while (true) {
    const Device::Trusted before = device_.trusted;
    const std::size_t limit = plan();
    if (!device_.info().is_gpu()) return;
    std::vector<const Graph*> graphs;
    for (const Compiled& compiled : programs_) graphs.push_back(&compiled.program.graph());
    world.together([&] { run_self_check(graphs, device_, limit, world.waiter()); });
    // Every rank updates its own copy of the weights, so all must round alike.
    std::array failures{device_.trusted.groups ? 0.0 : 1.0, device_.trusted.epilogues ? 0.0 : 1.0,
                        device_.trusted.attention ? 0.0 : 1.0};
    world.all_reduce(failures);
    device_.trusted = {failures[0] == 0, failures[1] == 0, failures[2] == 0};
    if (device_.trusted == before) return;
    programs_.clear();
    bytes_ = {};
  }
}

std::size_t Engine::planned_bytes() const {
  return device_bytes(bytes_, most_in_flight()) + device_.info().scratch_bytes;
}

void Engine::start() {
  connect();
  device_.reset_peak();  // Their test all-reduces are over.
  session_.world().together([&] { allocate(); });
  session_.report_notices();
}

void Engine::connect() {
  std::size_t bucket_bytes = 0;
  std::size_t statistics_bytes = 0;
  for (const Compiled& compiled : programs_) {
    bucket_bytes = std::max(bucket_bytes, compiled.program.bucket_bytes());
    statistics_bytes = std::max(statistics_bytes, compiled.program.statistics_bytes());
  }
  const auto open = [&](Session::Purpose purpose, std::size_t bytes) -> Collective* {
    if (bytes == 0) return nullptr;
    Collective& channel = session_.channel(purpose, bytes);
    channel.reserve(bytes);
    return &channel;
  };
  channels_ = {open(Session::Purpose::gradients, bucket_bytes),
               open(Session::Purpose::statistics, statistics_bytes)};

  captures_ = session_.hardware().cuda_graph && session_.gpu_platform() != nullptr;
  if (captures_ && (channels_.gradients || channels_.statistics) && !session_.uses_nccl()) {
    session_.log().note("--cuda-graph is off: a step that waits for MPI cannot be captured.");
    captures_ = false;
  }
}

void Engine::allocate() {
  for (std::size_t r = 0; r < kRegionCount; ++r) {
    const auto region = static_cast<Region>(r);
    const std::size_t bytes = bytes_[region] * (region == Region::input ? most_in_flight() : 1);
    regions_[region] =
        region == Region::host ? device_.allocate_pinned(bytes) : device_.allocate(bytes);
  }
  // The padding between variables is all-reduced and checked with them, so it must be finite.
  for (const Region region : {Region::weights, Region::gradients, Region::optimizer}) {
    device_.clear(regions_[region].get(), bytes_[region]);
  }
  for (std::size_t s = 0; s < most_in_flight(); ++s) {
    slots_[s] = {device_.allocate_pinned(bytes_[Region::results]), device_.make_event(),
                 std::make_unique<Timeline>(device_)};
    inputs_[s] = {regions_[Region::input].get() + s * bytes_[Region::input], device_.make_event(),
                  device_.make_event()};
  }
}

void Engine::write(Location to, std::span<const std::byte> bytes) {
  ensure(to.offset + bytes.size() <= bytes_[to.region], "a write stays within its region");
  copy_now(regions_[to.region].get() + to.offset, bytes.data(), bytes.size());
}

void Engine::read(Location from, std::span<std::byte> bytes) {
  ensure(from.offset + bytes.size() <= bytes_[from.region], "a read stays within its region");
  copy_now(bytes.data(), regions_[from.region].get() + from.offset, bytes.size());
}

void Engine::copy_now(void* to, const void* from, std::size_t bytes) {
  ensure(in_flight() == 0, "variables are copied only between steps");
  device_.copy(to, from, bytes, Stream::compute);
  slots_[0].finished->record(Stream::compute);
  wait_for(*slots_[0].finished);
}

void Engine::submit(std::span<const Run> runs, const std::byte* batch, Timeline::Detail detail) {
  ensure(in_flight() < most_in_flight(), "a slot is collected before it is used again");
  // NCCL needs all ranks to replay the graphs of one capture, and there is one for each input. So
  // neither rank 0's validation nor a rank's micro-batches may shift the input of a phase's last
  // run.
  if (in_flight() == 0) submitted_ = collected_ = 0;
  const std::size_t slot = submitted_++ % most_in_flight();
  // Behind an all-reduce that hangs, the queue fills up, and a launch then spins.
  const Waiter::Phase queueing(session_.world().waiter(),
                               device_.info().is_gpu() ? "the device" : nullptr);
  Timeline& timeline = *slots_[slot].timeline;
  timeline.begin(detail);
  slots_[slot].workload = {};
  for (const Run& next : runs) {
    const std::size_t index = (slot + next.runs_after) % most_in_flight();
    Input& input = inputs_[index];
    upload(next.copies, batch, input);
    timeline.mark(Timeline::Activity::upload);
    run(programs_[next.program], index, timeline);
    slots_[slot].workload += programs_[next.program].program.workload();
    timeline.mark(Timeline::Activity::compute);
    input.consumed->record(Stream::compute);
    input.has_been_read = true;
  }
  device_.copy(slots_[slot].results.get(), regions_[Region::results].get(),
               programs_[runs.back().program].program.plan().bytes[Region::results],
               Stream::compute);
  slots_[slot].finished->record(Stream::compute);
}

void Engine::upload(const std::vector<Copy>& copies, const std::byte* batch, Input& input) {
  if (input.has_been_read) input.consumed->make_stream_wait(Stream::copy);
  for (const Copy& copy : copies) {
    ensure(copy.to + copy.bytes <= bytes_[Region::input], "a batch fits the input region");
    device_.copy(input.memory + copy.to, batch + copy.from, copy.bytes, Stream::copy);
  }
  input.uploaded->record(Stream::copy);
  input.uploaded->make_stream_wait(Stream::compute);
}

void Engine::run(Compiled& compiled, std::size_t input, Timeline& timeline) {
  PerRegion<std::byte*> memory;
  std::ranges::transform(regions_.values, memory.values.begin(), &Buffer::get);
  memory[Region::input] = inputs_[input].memory;
  // The first run is never captured: libraries load kernels and connect to peers in it.
  if (!captures_ || !std::exchange(compiled.has_run, true) ||
      timeline.detail() == Timeline::Detail::operations) {
    compiled.program.run(memory, channels_, &timeline);
    return;
  }
  std::function<void()>& replay = compiled.replays[input];
  if (!replay) {
    replay =
        device_.capture([this, &compiled, memory] { compiled.program.run(memory, channels_); });
  }
  replay();
}

const std::byte* Engine::collect() {
  ensure(in_flight() > 0, "a step is submitted before it is collected");
  Slot& slot = slots_[collected_ % most_in_flight()];
  wait_for(*slot.finished);
  ++collected_;
  return slot.results.get();
}

void Engine::wait_for(Event& event) {
  session_.world().waiter().wait("the device", [&] {
    channels_.poll();
    return event.done();
  });
}

}  // namespace trainer

#include "comm/channel_check.h"

#include <fmt/format.h>

namespace trainer {

double check_channel(Collective& channel, Device& device, World& world, std::size_t count) {
  // Small whole numbers add up exactly in any order. They differ by rank and by position, so a
  // lost, doubled or shifted part shows.
  const auto rank_part = [](int rank) { return static_cast<float>(rank % 61 + 1); };
  const auto position_part = [](std::size_t i) { return static_cast<float>(i % 31 + 1); };
  const std::size_t bytes = count * sizeof(float);
  const Buffer on_device = device.allocate(bytes);
  const Buffer on_host = device.allocate_pinned(bytes);
  auto* values = reinterpret_cast<float*>(on_host.get());
  for (std::size_t i = 0; i < count; ++i) values[i] = rank_part(world.rank()) * position_part(i);

  const std::unique_ptr<Event> event = device.make_event();
  const auto drain = [&] {
    event->record(Stream::compute);
    world.waiter().wait("a test all-reduce", [&] {
      channel.poll();
      return event->done();
    });
  };
  double seconds = 0;
  try {
    channel.reserve(bytes);
    device.copy(on_device.get(), values, bytes, Stream::compute);
    drain();
    const Stopwatch stopwatch;
    channel.start(CollectiveKind::all_reduce, on_device.get(), count, DataType::f32);
    channel.finish();
    drain();
    seconds = stopwatch.seconds();
    device.copy(values, on_device.get(), bytes, Stream::compute);
    drain();
  } catch (const Error&) {
    channel.abandon();  // Freeing the buffers would wait for the stuck all-reduce.
    throw;
  }

  float all_ranks = 0;
  for (int rank = 0; rank < world.size(); ++rank) all_ranks += rank_part(rank);
  for (std::size_t i = 0; i < count; ++i) {
    if (values[i] == all_ranks * position_part(i)) continue;
    throw RunError(fmt::format("a test all-reduce gave {} where {} is right.", values[i],
                               all_ranks * position_part(i)),
                   kMpiRemedy);
  }
  return seconds;
}

}  // namespace trainer

#include "checkpoint/slots.h"

#include <algorithm>

namespace trainer {

void Slots::lead(const std::function<void()>& work) {
  World& world = engine_.session().world();
  std::exception_ptr error;
  Request request;
  if (world.is_root()) {
    leads_ = true;
    try {
      work();
    } catch (const std::exception&) {
      error = std::current_exception();
    }
    leads_ = false;
  }
  std::vector<std::byte> bytes;
  for (announce(request); request.kind != Request::Kind::stop; announce(request)) {
    bytes.resize(request.bytes);
    perform(request, bytes);
  }
  world.together([&] {
    if (error) std::rethrow_exception(error);
  });
}

void Slots::read(SlotPlace from, std::span<float> values) {
  transfer(Request::Kind::read, from, std::as_writable_bytes(values));
}

void Slots::write(SlotPlace to, std::span<float> values) {
  transfer(Request::Kind::write, to, std::as_writable_bytes(values));
}

std::byte* Slots::host_address(SlotPlace place) const {
  return are_sharded() ? nullptr : engine_.host_address(stretch_at(place).location);
}

Slots::Stretch Slots::stretch_at(SlotPlace place) const {
  const MemoryMap::Group& group = map_.groups[place.group];
  if (place.slot == group.slots.size()) {
    return {std::nullopt, group.averages() + place.offset, group.bytes - place.offset};
  }
  const MemoryMap::Part& part = *std::ranges::find_if(
      group.parts, [&](const MemoryMap::Part& one) { return place.offset < one.whole.end(); });
  const std::size_t inside = place.offset - part.whole.offset, each = part.own.bytes;
  return {part.is_replicated() ? std::nullopt : std::optional(static_cast<int>(inside / each)),
          group.slots[place.slot] + part.in_slot + inside % each, each - inside % each};
}

void Slots::transfer(Request::Kind kind, SlotPlace place, std::span<std::byte> bytes) {
  constexpr std::size_t kBytesAtOnce = 8U << 20U;
  while (!bytes.empty()) {
    const Stretch stretch = stretch_at(place);
    Request request{kind, place, std::min({bytes.size(), stretch.bytes, kBytesAtOnce})};
    if (leads_ && (stretch.owner || kind == Request::Kind::write)) announce(request);
    perform(request, bytes.first(request.bytes));
    bytes = bytes.subspan(request.bytes);
    place = place + request.bytes;
  }
}

void Slots::perform(const Request& request, std::span<std::byte> bytes) {
  World& world = engine_.session().world();
  const Stretch stretch = stretch_at(request.place);
  const bool is_here = stretch.owner.value_or(world.rank()) == world.rank();
  if (request.kind == Request::Kind::write) {
    world.broadcast(bytes);
    if (is_here) engine_.write(stretch.location, bytes);
  } else {
    if (is_here) engine_.read(stretch.location, bytes);
    if (stretch.owner) world.broadcast(bytes, *stretch.owner);
  }
  world.waiter().tick();
}

void Slots::announce(Request& request) {
  engine_.session().world().broadcast(std::as_writable_bytes(std::span(&request, 1)));
}

}  // namespace trainer

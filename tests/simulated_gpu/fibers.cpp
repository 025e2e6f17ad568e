// A thread holds a fiber only while it waits for others: one that ends hands its fiber to the next.
// So a kernel whose threads never wait costs one switch a block.

#include "simulated_gpu/fibers.h"

#include <sanitizer/common_interface_defs.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <array>
#include <bit>
#include <deque>
#include <vector>

#include "simulated_gpu/settings.h"

namespace simulated_gpu {
namespace {

/// Room for a sanitiser's report.
constexpr std::size_t kStackBytes = 256U << 10U;
/// Spreads the stacks' tops over the cache.
constexpr std::size_t kStagger = 320;

struct Fiber {
  std::array<void*, 5> registers{};  ///< As __builtin_setjmp keeps them.
  const void* stack = nullptr;
  std::size_t stack_bytes = 0;
  ucontext_t* first_context = nullptr;  ///< Until it has started.
};

struct Thread {
  Fiber* fiber = nullptr;
  WarpCall call{};
  std::uint64_t given = 0;
  unsigned source_lane = 0;
  Exchanged received{};
};

struct Block {
  unsigned threads;
  bool reversed;
  const std::function<void(unsigned)>* enter;
  const std::function<void()>* body;
  unsigned started = 0;
  unsigned ended = 0;
  unsigned at_barrier = 0;
  unsigned current = 0;
  /// For each warp, the lanes that wait for others of it.
  std::array<unsigned, kWarpLanes> meeting{};

  unsigned thread_at(unsigned turn) const { return reversed ? threads - 1 - turn : turn; }
};

Fiber host;
std::deque<Fiber> fibers;
std::vector<Fiber*> idle_fibers;
Fiber* running = nullptr;
Block block;
std::array<Thread, std::size_t{kWarpLanes} * kWarpLanes> block_threads;
std::vector<unsigned> ready_threads;  ///< The last one runs next.

[[gnu::noinline, gnu::no_sanitize_address]] void jump_to(Fiber& to) {
  if (to.first_context) setcontext(to.first_context);
  __builtin_longjmp(to.registers.data(), 1);
}

/// swapcontext would make a system call each time, and ASan would clear the whole stack's shadow.
[[gnu::noinline, gnu::no_sanitize_address]] void switch_between(Fiber& from, Fiber& to) {
  __sanitizer_start_switch_fiber(nullptr, to.stack, to.stack_bytes);
  if (__builtin_setjmp(from.registers.data()) == 0) jump_to(to);
  __sanitizer_finish_switch_fiber(nullptr, nullptr, nullptr);
}

void enter_thread(unsigned thread) {
  block.current = thread;
  (*block.enter)(thread);
}

/// Goes on with a thread that is ready. Where there is none, the host decides.
void leave(Fiber& self) {
  if (ready_threads.empty()) return switch_between(self, host);
  enter_thread(ready_threads.back());
  ready_threads.pop_back();
  running = block_threads[block.current].fiber;
  if (running != &self) switch_between(self, *running);
}

void serve_threads() {
  __sanitizer_finish_switch_fiber(nullptr, &host.stack, &host.stack_bytes);
  Fiber& self = *running;
  self.first_context = nullptr;
  while (true) {
    while (ready_threads.empty() && block.started < block.threads) {
      enter_thread(block.thread_at(block.started++));
      block_threads[block.current].fiber = &self;
      (*block.body)();
      ++block.ended;
    }
    idle_fibers.push_back(&self);
    leave(self);
  }
}

void resume(Fiber& fiber) {
  running = &fiber;
  switch_between(host, fiber);
}

void start_new_fiber() {
  void* stack = mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
  require(stack != MAP_FAILED, "more threads than the host has stacks for");
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {.ss_sp = stack, .ss_size = kStackBytes - fibers.size() % 128 * kStagger};
  context.uc_link = nullptr;
  makecontext(&context, serve_threads, 0);
  resume(fibers.emplace_back(
      Fiber{.stack = stack, .stack_bytes = kStackBytes, .first_context = &context}));
}

/// Hands each lane of the call what it asked for, and lets it go on.
void finish_meeting(unsigned warp, WarpCall call) {
  Thread* lanes = &block_threads[std::size_t{warp} * kWarpLanes];
  unsigned ballot = 0;
  for (unsigned left = call.mask; left != 0; left &= left - 1) {
    const int lane = std::countr_zero(left);
    require(lanes[lane].call == call, "lanes of a warp that meet at different places or masks");
    if (lanes[lane].given != 0) ballot |= 1U << lane;
  }
  for (unsigned turn = 0; turn < kWarpLanes; ++turn) {
    const unsigned lane = block.reversed ? turn : kWarpLanes - 1 - turn;
    if ((call.mask >> lane & 1U) == 0) continue;
    lanes[lane].received = {lanes[lanes[lane].source_lane].given, ballot};
    ready_threads.push_back(warp * kWarpLanes + lane);
  }
  block.meeting[warp] &= ~call.mask;
}

}  // namespace

void run_block(unsigned threads, bool reversed, const std::function<void(unsigned)>& enter,
               const std::function<void()>& body) {
  block = {threads, reversed, &enter, &body};
  while (block.started < threads) {
    if (idle_fibers.empty()) {
      start_new_fiber();
    } else {
      Fiber& fiber = *idle_fibers.back();
      idle_fibers.pop_back();
      resume(fiber);
    }
  }
  running = nullptr;
  require(block.meeting == decltype(block.meeting){},
          "a warp's mask that names a lane which never joins the call");
  require(block.ended == threads, "a barrier that only some threads of a block reach");
}

bool is_in_kernel() { return running != nullptr; }

unsigned own_lane() { return block.current % kWarpLanes; }

void wait_at_barrier() {
  if (++block.at_barrier == block.threads) {
    block.at_barrier = 0;
    for (unsigned turn = block.threads; turn-- > 0;) ready_threads.push_back(block.thread_at(turn));
  }
  leave(*running);
}

Exchanged meet_in_warp(WarpCall call, std::uint64_t value, unsigned source_lane) {
  require((call.mask >> own_lane() & 1U) != 0, "a warp's mask that leaves out the calling lane");
  require((call.mask >> source_lane & 1U) != 0, "a shuffle from a lane outside its mask");
  Thread& self = block_threads[block.current];
  self = {self.fiber, call, value, source_lane};
  const unsigned warp = block.current / kWarpLanes;
  block.meeting[warp] |= 1U << own_lane();
  if ((block.meeting[warp] & call.mask) == call.mask) finish_meeting(warp, call);
  leave(*running);
  return self.received;
}

}  // namespace simulated_gpu

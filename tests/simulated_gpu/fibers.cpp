// A thread holds a fiber only while it waits at a barrier: one that ends hands its fiber to the
// next. So a kernel without barriers costs one switch a block.

#include "simulated_gpu/fibers.h"

#include <sanitizer/common_interface_defs.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <array>
#include <deque>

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

struct Block {
  unsigned threads;
  const std::function<void(unsigned)>* enter;
  const std::function<void()>* body;
  unsigned started = 0;
  unsigned ended = 0;
};

Fiber host;
std::deque<Fiber> fibers;
Fiber* running = nullptr;
Block block;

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

void serve_threads() {
  __sanitizer_finish_switch_fiber(nullptr, &host.stack, &host.stack_bytes);
  Fiber& self = *running;
  self.first_context = nullptr;
  while (true) {
    while (block.started < block.threads) {
      (*block.enter)(block.started++);
      (*block.body)();
      ++block.ended;
    }
    switch_between(self, host);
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

}  // namespace

void run_block(unsigned threads, const std::function<void(unsigned)>& enter,
               const std::function<void()>& body) {
  block = {threads, &enter, &body};
  for (std::size_t f = 0; block.started < threads; ++f) {
    if (f < fibers.size()) {
      resume(fibers[f]);
    } else {
      start_new_fiber();
    }
  }
  while (block.ended < threads) {
    require(block.ended == 0, "a barrier that only some threads of a block reach");
    for (unsigned thread = 0; thread < threads; ++thread) {
      enter(thread);
      resume(fibers[thread]);
    }
  }
}

void wait_at_barrier() { switch_between(*running, host); }

}  // namespace simulated_gpu

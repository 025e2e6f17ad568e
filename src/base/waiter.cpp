#include "base/waiter.h"

#include <fmt/format.h>

#include <algorithm>
#include <thread>

#include "base/error.h"

namespace trainer {

void Waiter::pause(double waited, double alert_seconds) const {
  if (limit_ && waited > *limit_) {
    throw RunError(fmt::format("gave up waiting for {} after {:g} s.", phase(), *limit_),
                   "Check the other ranks and the network.");
  }
  if (waited < alert_seconds) {
    std::this_thread::yield();
  } else {
    std::this_thread::sleep_for(
        std::chrono::duration<double>(std::clamp(waited / 1000, 1e-4, 1e-3)));
  }
}

}  // namespace trainer

#include "base/waiter.h"

#include <fmt/format.h>

#include <algorithm>
#include <thread>

#include "base/error.h"

namespace trainer {

void Waiter::pause(double waited) const {
  if (limit_ && waited > *limit_) {
    throw RunError(fmt::format("gave up waiting for {} after {:g} s.", phase(), *limit_),
                   "Check the other ranks and the network.");
  }
  // A short wait stays alert. A long one, as while rank 0 validates, gives the core away.
  constexpr double kAlertSeconds = 0.02;
  if (waited < kAlertSeconds) {
    std::this_thread::yield();
  } else {
    std::this_thread::sleep_for(std::chrono::duration<double>(std::min(waited / 1000, 1e-3)));
  }
}

}  // namespace trainer

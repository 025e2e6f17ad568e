#include "comm/signals.h"

#include <array>
#include <atomic>
#include <csignal>

namespace trainer {
namespace {

constexpr std::array kStopSignals{SIGUSR1, SIGTERM, SIGINT};

// The program's one global variable: a handler can reach no other kind.
std::atomic<int> received = 0;

}  // namespace

void catch_stop_signals() {
  for (const int number : kStopSignals) {
    struct sigaction action {};
    action.sa_handler = pass_on_stop_signal;
    action.sa_flags = static_cast<int>(SA_RESTART | (number == SIGINT ? SA_RESETHAND : 0));
    sigaction(number, &action, nullptr);
  }
}

void release_stop_signals() {
  for (const int number : kStopSignals) std::signal(number, SIG_DFL);
  if (received != 0) std::raise(received);
}

int stop_signal() { return received; }

void pass_on_stop_signal(int number) { received = number; }

std::string signal_name(int number) {
  if (number == SIGUSR1) return "SIGUSR1";
  return number == SIGINT ? "SIGINT" : "SIGTERM";
}

}  // namespace trainer

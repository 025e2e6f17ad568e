#include "comm/signals.h"

#include <array>
#include <atomic>
#include <csignal>

#include "base/drafts.h"

namespace trainer {
namespace {

constexpr std::array kStopSignals{SIGUSR1, SIGTERM, SIGINT, SIGHUP};

// A handler can reach only globals.
std::atomic<int> received = 0;

void handle(int number, void (*handler)(int), bool is_once) {
  struct sigaction action {};
  sigaction(number, nullptr, &action);
  if (number == SIGHUP && action.sa_handler == SIG_IGN) return;  // Under nohup.
  action.sa_handler = handler;
  action.sa_flags = static_cast<int>(SA_RESTART | (is_once ? SA_RESETHAND : 0));
  sigaction(number, &action, nullptr);
}

void end_without_drafts(int number) {
  remove_open_drafts();
  std::raise(number);
}

}  // namespace

void catch_stop_signals() {
  for (const int number : kStopSignals) handle(number, pass_on_stop_signal, number == SIGINT);
}

void release_stop_signals() {
  for (const int number : kStopSignals) handle(number, end_without_drafts, true);
  if (received != 0) std::raise(received);
}

int stop_signal() { return received; }

void pass_on_stop_signal(int number) { received = number; }

std::string signal_name(int number) {
  if (number == SIGUSR1) return "SIGUSR1";
  if (number == SIGHUP) return "SIGHUP";
  return number == SIGINT ? "SIGINT" : "SIGTERM";
}

}  // namespace trainer

#include "comm/watchdog.h"

#include <fmt/format.h>
#include <pthread.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <set>
#include <utility>

#include "comm/signals.h"
#include "comm/world.h"

namespace trainer {
namespace {

using namespace std::chrono_literals;

constexpr auto kInterval = 50ms;
constexpr double kAnswerSeconds = 3;
constexpr double kSpeakersSeconds = 3;
constexpr auto kLastWords = 4s;

}  // namespace

Watchdog::Listener::Listener(Watchdog& watchdog, std::function<void(const Error&)> on_failure)
    : watchdog_(watchdog) {
  const std::scoped_lock lock(watchdog.listener_mutex_);
  watchdog.on_failure_ = std::move(on_failure);
}

Watchdog::Listener::~Listener() {
  const std::scoped_lock lock(watchdog_.listener_mutex_);
  watchdog_.on_failure_ = nullptr;
}

Watchdog::Watchdog(World& world, double seconds) : world_(world), seconds_(seconds) {
  for (const Names& rank : world.all_gather({world.host()})) hosts_.push_back(rank[0]);
  if (world.size() > 1) mailbox_.emplace();
  pthread_getcpuclockid(pthread_self(), &worker_clock_);
  thread_ = std::thread(&Watchdog::watch, this);
}

Watchdog::~Watchdog() {
  {
    const std::scoped_lock lock(mutex_);
    is_closing_ = true;
  }
  closing_.notify_one();
  thread_.join();
}

void Watchdog::watch() {
  std::unique_lock lock(mutex_);
  while (!closing_.wait_for(lock, kInterval, [&] { return is_closing_; })) {
    observe_own_rank();
    while (const auto letter = mailbox_ ? mailbox_->receive() : std::nullopt) read(*letter);
    relay_signal();
    if (since_progress_.seconds() - others_seen_at_ >= seconds_) check_for_stall();
  }
}

void Watchdog::observe_own_rank() {
  timespec used{};
  clock_gettime(worker_clock_, &used);
  const double worked = static_cast<double>(used.tv_sec) + static_cast<double>(used.tv_nsec) / 1e9;
  // A long operation is slow progress. A wait only polls.
  const bool computes = worked > std::exchange(worker_seconds_, worked) && !world_.waiter().phase();
  const std::uint64_t ticks = world_.waiter().ticks();
  // A scheduler may suspend a whole job, and this thread with it.
  const bool was_suspended = since_look_.seconds() > kAnswerSeconds;
  since_look_.restart();
  if (std::exchange(ticks_, ticks) == ticks && !computes && !was_suspended) return;
  since_progress_.restart();
  others_seen_at_ = 0;
  since_question_.reset();
}

RankState Watchdog::own_state() const {
  const char* phase = world_.waiter().phase();
  return {world_.waiter().step(), since_progress_.seconds(), phase ? phase : ""};
}

void Watchdog::read(const Mailbox::Letter& letter) {
  const Names& words = letter.words;
  if (words[0] == "question") {
    const RankState state = own_state();
    mailbox_->send(letter.sender, {"answer", std::to_string(state.step),
                                   fmt::format("{}", state.idle_seconds), state.phase});
  } else if (words[0] == "answer" && since_question_) {
    answers_[letter.sender] = {std::stoll(words[1]), parse_number(words[2]).value_or(0), words[3]};
  } else if (words[0] == "signal") {
    pass_on_stop_signal(std::stoi(words[1]));
  } else if (words[0] == "leave") {
    leave_without_a_host();
  } else if (words[0] == "failure") {
    has_lost_a_host_ = words[4] == "host";
    end_job({static_cast<ExitCode>(std::stoi(words[1])), words[2], words[3]}, world_.rank());
  }
}

void Watchdog::relay_signal() {
  const int signal = stop_signal();
  if (std::exchange(relayed_signal_, signal) != signal && !world_.is_root()) {
    mailbox_->send(0, {"signal", std::to_string(signal)});
  }
  // mpirun sends SIGTERM when a rank has died, and SIGKILL a second later.
  constexpr double kStuckSeconds = 0.3;
  const RankState state = own_state();
  if (signal != SIGTERM || state.idle_seconds < kStuckSeconds || std::exchange(has_warned_, true)) {
    return;
  }
  tell_listener(Error(
      ExitCode::interrupted,
      fmt::format("SIGTERM came while rank {} waited for {} in step {}, so it could not save.",
                  world_.rank(), state.phase.empty() ? "a file" : state.phase, state.step),
      "Another rank may have died: see the launcher's output. --resume goes on from the last "
      "checkpoint."));
}

void Watchdog::check_for_stall() {
  if (!since_question_) {
    answers_.assign(hosts_.size(), std::nullopt);
    for (int rank = 0; rank < world_.size(); ++rank) {
      if (rank != world_.rank()) mailbox_->send(rank, {"question"});
    }
    since_question_.emplace();
  }
  answers_[world_.rank()] = own_state();
  double least_idle = seconds_;
  for (const std::optional<RankState>& state : answers_) {
    if (state) least_idle = std::min(least_idle, state->idle_seconds);
  }
  if (least_idle < seconds_) {
    others_seen_at_ = since_progress_.seconds() - least_idle;
    since_question_.reset();
    return;
  }
  const auto has_answered = &std::optional<RankState>::has_value;
  if (!std::ranges::all_of(answers_, has_answered) && since_question_->seconds() < kAnswerSeconds) {
    return;
  }
  std::set<std::string> silent_hosts(hosts_.begin(), hosts_.end());
  for (std::size_t rank = 0; rank < hosts_.size(); ++rank) {
    if (answers_[rank]) silent_hosts.erase(hosts_[rank]);
  }
  has_lost_a_host_ = !silent_hosts.empty();
  const auto speaker = std::ranges::find_if(answers_, has_answered) - answers_.begin();
  end_job(diagnose_stall(answers_, hosts_, seconds_), static_cast<int>(speaker));
}

void Watchdog::tell_listener(const Error& error) {
  const std::scoped_lock lock(listener_mutex_);
  if (on_failure_) on_failure_(error);
}

void Watchdog::fail(const Error& error) {
  mutex_.lock();
  const std::string place =
      world_.is_root() ? "" : fmt::format("rank {} (host {}): ", world_.rank(), world_.host());
  end_job({error.code(), place + error.what(), error.remedy()}, 0);
}

void Watchdog::end_job(const Error& error, int speaker) {
  const auto code = static_cast<int>(error.code());
  if (speaker != world_.rank()) {
    mailbox_->send(speaker, {"failure", std::to_string(code), error.what(), error.remedy(),
                             has_lost_a_host_ ? "host" : ""});
    keep_sending(kSpeakersSeconds);
  }
  // The disk or MPI may be the very thing that hangs.
  std::thread([code] {
    std::this_thread::sleep_for(kLastWords);
    std::_Exit(code);
  }).detach();
  std::fputs(describe(error).c_str(), stderr);
  tell_listener(error);
  if (!has_lost_a_host_ || world_.launcher().is_srun) world_.abort(error.code());
  for (int rank = 0; rank < world_.size(); ++rank) {
    if (rank != world_.rank()) mailbox_->send(rank, {"leave"});
  }
  keep_sending(0.5);
  leave_without_a_host();
}

/// MPI sends only while it is called.
void Watchdog::keep_sending(double seconds) {
  for (const Stopwatch waited; waited.seconds() < seconds; std::this_thread::sleep_for(kInterval)) {
    const std::optional<Mailbox::Letter> letter = mailbox_->receive();
    if (letter && letter->words[0] == "leave") leave_without_a_host();
  }
}

void Watchdog::leave_without_a_host() {
  std::this_thread::sleep_for(500ms);  // For the message to get through mpirun.
  Launcher::force_out();
  std::_Exit(static_cast<int>(ExitCode::failed));
}

}  // namespace trainer

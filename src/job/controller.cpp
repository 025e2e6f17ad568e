#include "job/controller.h"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "checkpoint/snapshot.h"
#include "comm/signals.h"
#include "formats/yaml.h"

namespace trainer {
namespace {

/// Zero while standard input is open and has nothing to read.
int input_events(int milliseconds) {
  pollfd input{STDIN_FILENO, POLLIN, 0};
  return poll(&input, 1, milliseconds) > 0 ? input.revents : 0;
}

/// One for all weights, or one for each parameter group.
void set_rates(Loop& loop, const Config& given) {
  ParameterGroup group = loop.spec().groups[0];
  std::vector<double> rates;
  for (const Config& rate : given.elements()) rates.push_back(rate.number(0));
  if (rates.empty() || (rates.size() > 1 && rates.size() != group.subgroups.size())) {
    given.refuse("one rate, or one for each parameter group");
  }
  const double highest = loop.progress().learning_rate = std::ranges::max(rates);
  if (rates.size() == 1 || highest == 0) return;
  for (std::size_t s = 0; s < rates.size(); ++s) {
    group.subgroups[s].rate_factor = static_cast<float>(rates[s] / highest);
  }
  write_rate_factors(loop.engine(), loop.spec().model.variables(), group, loop.map().groups[0]);
}

}  // namespace

Controller::Controller(Loop& loop, EventLog& events, Path exchange, const RunFolder* folder)
    : events_(events), exchange_(std::move(exchange)), folder_(folder) {
  take_commands(loop);
}

void Controller::before_step(Loop& /*loop*/, kernels::StepInput& /*input*/,
                             Timeline::Detail& /*detail*/) {
  if (folder_ && input_events(0) == POLLHUP) pass_on_stop_signal(SIGHUP);
}

void Controller::on_pause(Loop& loop, bool /*goes_on*/) {
  if (!follows_steps_) return;
  events_.print_standing(loop, "step");
  take_commands(loop);
}

/// A callback may take as long as it likes, so the wait counts as progress.
std::string Controller::next_line(Waiter& waiter) {
  while (unread_.find('\n') == std::string::npos) {
    waiter.tick();
    if (input_events(100) == 0) continue;
    std::array<char, 4096> bytes{};
    const ssize_t count = read(STDIN_FILENO, bytes.data(), bytes.size());
    if (count <= 0) {
      pass_on_stop_signal(SIGHUP);
      return "continue";
    }
    unread_.append(bytes.data(), count);
  }
  std::string line = unread_.substr(0, unread_.find('\n'));
  unread_.erase(0, line.size() + 1);
  return line;
}

void Controller::take_commands(Loop& loop) {
  World& world = loop.world();
  while (true) {
    std::string line;
    world.on_root([&] { line = next_line(world.waiter()); });
    world.broadcast(line);
    std::optional<Arguments> command;
    world.together([&] { command.emplace(parse_yaml(line, "standard input"), "command"); });
    if (command.value().is("continue")) return;
    obey(loop, command.value());
    world.together([&] { command.value().finish(); });
    events_.print(loop, "done");
  }
}

void Controller::obey(Loop& loop, Arguments& command) {
  if (command.is("load")) return load(loop, command);
  if (command.is("save")) return save(loop, command);
  loop.world().together([&] {
    if (command.is("learning_rate")) {
      set_rates(loop, command.require("rates"));
    } else if (command.is("stop")) {
      loop.stop_early("a callback has stopped it");
    } else if (command.is("follow_steps")) {
      follows_steps_ = true;
    } else {
      command.refuse_name({"continue", "save", "load", "learning_rate", "stop", "follow_steps"});
    }
  });
}

/// With a message, every rank saves, for a controller of its own.
void Controller::save(Loop& loop, Arguments& command) const {
  std::optional<Snapshot> snapshot;
  loop.world().together(
      [&] { snapshot.emplace(loop.spec(), command.boolean("optimizer", false)); });
  const Config* message = command.find("message");
  const bool writes = folder_ || message;
  if (writes || loop.map().shard.count > 1) snapshot.value().borrow(loop.engine(), loop.map());
  loop.world().together([&] {
    if (writes) snapshot.value().write_for_script(exchange_);
    if (message) replace_file(exchange_ / "message", message->string());
  });
}

void Controller::load(Loop& loop, Arguments& command) const {
  std::optional<Snapshot> snapshot;
  std::optional<std::int64_t> updates;
  loop.world().together([&] {
    if (const Config* given = command.find("updates")) updates = given->integer(0, INT64_MAX);
    const bool is_best = command.boolean("best", false);
    snapshot.emplace(loop.spec(), updates.has_value());
    if (!folder_) return;
    if (!is_best) return snapshot->read_from_script(exchange_);
    Log silent(false);
    snapshot->set_first_values({folder_->best(), loop.spec().model, {}, 0}, silent);
  });
  snapshot.value().distribute(loop.engine(), loop.map());
  if (updates) loop.set_updates(*updates);
}

}  // namespace trainer

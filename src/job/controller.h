#pragma once

#include "report/event_log.h"

namespace trainer {

/// Lets the program that has started the run steer it, as the Python package does. After the
/// events `start`, `epoch` and `end`, rank 0 reads commands from its standard input up to
/// `continue`, and all ranks obey them. docs/python.md lists the commands.
class Controller : public Observer {
 public:
  /// Takes the commands that follow `start`. Only rank 0 has a run's folder.
  Controller(Loop& loop, EventLog& events, Path exchange, const RunFolder* folder);

  /// A controller that has gone stops the run, as a closed terminal does.
  void before_step(Loop& loop, kernels::StepInput& input, Timeline::Detail& detail) override;
  bool wants_pause(const Loop& /*loop*/) const override { return follows_steps_; }
  void on_pause(Loop& loop, bool goes_on) override;
  void on_epoch_end(Loop& loop, EpochResult& /*epoch*/) override { take_commands(loop); }
  void on_end(Loop& loop) override { take_commands(loop); }

 private:
  std::string next_line(Waiter& waiter);
  void take_commands(Loop& loop);
  void obey(Loop& loop, Arguments& command);
  void save(Loop& loop, Arguments& command) const;
  void load(Loop& loop, Arguments& command) const;

  EventLog& events_;
  Path exchange_;
  const RunFolder* folder_;
  std::string unread_;
  bool follows_steps_ = false;
};

}  // namespace trainer

// From the words of a command line to an exit code, with one message for any failure.

#include <fmt/format.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <thread>

#include "cli/commands.h"
#include "cli/relaunch.h"
#include "comm/signals.h"
#include "job/readers.h"
#include "job/setting_values.h"
#include "job/settings.h"

namespace trainer {
namespace {

std::string command_without_gpus(const Names& words) {
  Names kept;
  for (std::size_t i = 0; i < words.size(); ++i) {
    if (words[i] == "--gpus") {
      ++i;
    } else if (!words[i].starts_with("--gpus=")) {
      kept.push_back(shell_word(words[i]));
    }
  }
  return join(kept, " ");
}

ExitCode dispatch(World& world, const Names& words, const GpuLoader& load_gpus) {
  Log log(world.is_root());
  const Names arguments(words.begin() + 1, words.end());
  Invocation invocation{world, log, {}, {}, load_gpus, arguments, command_without_gpus(words)};
  CommandLine line;
  world.together([&] { line = CommandLine::parse(arguments); });
  if (line.command != command_train) release_stop_signals();
  if (line.wants_help || line.wants_version) {
    invocation.print(line.wants_help ? help_for(line.command) : "trainer " TRAINER_VERSION "\n");
    return ExitCode::done;
  }
  if (line.wants_out) {
    world.together([&] { invocation.print(named_run_folder(line) + "\n"); });
    return ExitCode::done;
  }
  if (arguments.empty() && !find_job_file(line)) {
    log.say(short_usage() + "There is no trainer.yaml here, so there is nothing to train.");
    return ExitCode::bad_input;
  }
  world.together([&] {
    invocation.settings = gather_settings(line, log);
    invocation.hardware = read_hardware(invocation.settings);
    if (invocation.settings.find("gpus") && line.command != command_plan &&
        !world.launcher().speaks_mpi) {
      relaunch_on_gpus(invocation.hardware, load_gpus, arguments);
    }
  });
  if (is_on(invocation.settings, "quiet")) log.be_quiet();
  switch (line.command) {
    case command_pack: return pack_command(invocation);
    case command_train: break;
    case command_plan: return plan_command(invocation);
    case command_evaluate: return evaluate_command(invocation);
    case command_predict: return predict_command(invocation);
    case command_compare: return compare_command(invocation);
    case command_export: return export_command(invocation);
    case command_doctor: return doctor_command(invocation);
  }
  return train_command(invocation);
}

ExitCode run_in(World& world, const Names& words, const GpuLoader& load_gpus) {
  try {
    return dispatch(world, words, load_gpus);
  } catch (const SharedError& error) {
    if (world.is_root()) std::fputs(describe(error).c_str(), stderr);
    return error.code();
  } catch (const std::exception&) {
    world.fail(current_error());
  }
}

}  // namespace

void Invocation::print(const std::string& text) const {
  if (!world.is_root()) return;
  if (std::fputs(text.c_str(), stdout) >= 0 && std::fflush(stdout) == 0) return;
  throw RunError(
      fmt::format("cannot write to standard output: {}.", std::generic_category().message(errno)),
      "Check the file or the program that it goes to, and the free space.");
}

int run_program(const Names& words, const GpuLoader& load_gpus) {
  // A file size limit should be an error that names the file, not a signal.
  std::signal(SIGXFSZ, SIG_IGN);
  // When a terminal closes, the `tee` after a run dies first. The run must live to save.
  std::signal(SIGPIPE, SIG_IGN);
  // It lets the two NCCL channels overlap safely. Here, no other thread reads the environment yet.
  setenv("NCCL_LAUNCH_ORDER_IMPLICIT", "1", 0);
  catch_stop_signals();
  const Launcher launcher = Launcher::detect();
  try {
    World world(launcher);
    return static_cast<int>(run_in(world, words, load_gpus));
  } catch (const Error& error) {
    // These copies cannot talk to each other. The rest linger, or the launcher would end the first
    // before it has spoken.
    if (launcher.rank == 0) std::fputs(describe(error).c_str(), stderr);
    if (launcher.rank != 0) std::this_thread::sleep_for(std::chrono::seconds(1));
    return static_cast<int>(error.code());
  }
}

}  // namespace trainer

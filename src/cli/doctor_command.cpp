#include <fmt/format.h>
#include <unistd.h>

#include <cstdio>

#include "check/doctor.h"
#include "cli/commands.h"
#include "cli/relaunch.h"
#include "comm/deadline.h"
#include "device/cpu/cpu_device.h"

namespace trainer {
namespace {

/// NCCL_DEBUG prints to standard output, which belongs to the report.
Findings examine_quietly(const Invocation& invocation) {
  Hardware hardware = invocation.hardware;
  hardware.connect_seconds = connect_timeout_seconds(25);  // So that a hang fits into a minute.
  const int output = dup(STDOUT_FILENO);
  dup2(STDERR_FILENO, STDOUT_FILENO);
  Findings findings =
      examine(invocation.world, hardware, invocation.load_gpus, invocation.command_text);
  std::fflush(stdout);
  dup2(output, STDOUT_FILENO);
  close(output);
  return findings;
}

}  // namespace

ExitCode doctor_command(const Invocation& invocation) {
  Findings findings{{"versions", Finding::Status::ok,
                     fmt::format("trainer {}, {}, {}", TRAINER_VERSION, World::mpi_version(),
                                 cpu_library_version())}};
  // Started alone, it checks every GPU, and the links between them.
  if (!invocation.world.launcher().speaks_mpi &&
      invocation.hardware.device != Hardware::DeviceKind::cpu) {
    try {
      relaunch_on_gpus(invocation.hardware, invocation.load_gpus, invocation.arguments);
    } catch (const InputError& error) {
      findings.push_back({"placement", Finding::Status::note, error.what(), error.remedy()});
    }
  }
  for (const Finding& finding : examine_quietly(invocation)) findings.push_back(finding);
  invocation.print(invocation.wants_json() ? to_json(findings) : to_string(findings));
  return any_failed(findings) ? ExitCode::failed : ExitCode::done;
}

}  // namespace trainer

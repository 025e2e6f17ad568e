#include <fmt/format.h>

#include "check/doctor.h"
#include "cli/commands.h"
#include "cli/relaunch.h"
#include "device/cpu/cpu_device.h"

namespace trainer {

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
  for (const Finding& finding : examine(invocation.world, invocation.hardware, invocation.load_gpus,
                                        invocation.command_text)) {
    findings.push_back(finding);
  }
  invocation.print(invocation.wants_json() ? to_json(findings) : to_string(findings));
  return any_failed(findings) ? ExitCode::failed : ExitCode::done;
}

}  // namespace trainer

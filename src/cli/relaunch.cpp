#include "cli/relaunch.h"

#include <unistd.h>

#include <algorithm>

namespace trainer {
namespace {

/// It must belong to the MPI that the program links: the bundle's, or else the build's.
std::string find_mpirun(const Path& program) {
  for (const Path& mpirun : {program.parent_path() / "mpirun", Path(TRAINER_BUILD_MPIRUN)}) {
    if (access(mpirun.c_str(), X_OK) == 0) return mpirun.string();
  }
  return "mpirun";
}

}  // namespace

void relaunch_on_gpus(const Hardware& hardware, const GpuLoader& load_gpus,
                      const Names& arguments) {
  std::int64_t visible = 0;
  try {
    visible = std::ssize(load_gpus()->list());
  } catch (const Error&) {
    return;
  }
  const std::int64_t ranks = hardware.gpus.empty() ? visible : std::ssize(hardware.gpus);
  if (ranks < 2 ||
      std::ranges::any_of(hardware.gpus, [&](int index) { return index >= visible; })) {
    return;
  }

  const Path program = std::filesystem::read_symlink("/proc/self/exe");
  // A SLURM allocation may offer fewer slots than it has GPUs.
  Names words{find_mpirun(program),
              "--oversubscribe",
              "-np",
              std::to_string(ranks),
              "--host",
              "localhost:" + std::to_string(ranks),
              "--bind-to",
              "none"};
  if (geteuid() == 0) words.emplace_back("--allow-run-as-root");
  words.push_back(program.string());
  words.insert(words.end(), arguments.begin(), arguments.end());

  std::vector<char*> pointers;
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  execvp(pointers[0], pointers.data());
  throw InputError("using several GPUs needs mpirun, which cannot be started.",
                   "Install Open MPI's programs (Debian: openmpi-bin), or add them to PATH.");
}

}  // namespace trainer

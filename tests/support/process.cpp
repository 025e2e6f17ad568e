#include "support/process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.h"
#include "support/workspace.h"

namespace trainer::testing {
namespace {

std::string find_program(const char* variable, const char* name) {
  const Path beside = std::filesystem::read_symlink("/proc/self/exe").parent_path() / name;
  return environment(variable).value_or(std::filesystem::exists(beside) ? beside.string() : name);
}

}  // namespace

Outcome run_process(const Names& command, const Path& folder, const Names& variables) {
  const Workspace streams;
  Names words =
      Names{"timeout", "-k", "5", "120", "env", "-C", folder.string()} + variables + command;
  std::vector<char*> pointers;
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, streams.path("out").c_str(),
                                   O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, streams.path("err").c_str(),
                                   O_WRONLY | O_CREAT, 0600);
  pid_t child = 0;
  const int error = posix_spawnp(&child, pointers[0], &actions, nullptr, pointers.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  ensure(error == 0, "a test can start a process");

  int status = 0;
  waitpid(child, &status, 0);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), streams.read("out"),
          streams.read("err")};
}

std::string trainer_program() { return find_program("TRAINER_PROGRAM", "trainer"); }
std::string mpirun_program() { return find_program("TRAINER_MPIRUN", "mpirun"); }

std::string source_file(const std::string& name) {
  const Path build = std::filesystem::read_symlink("/proc/self/exe").parent_path();
  return Path(environment("TRAINER_SOURCES").value_or(build.parent_path())) / name;
}

Names mpi_variables() {
  return {"OMPI_ALLOW_RUN_AS_ROOT=1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1",
          "OMPI_MCA_btl_tcp_if_include=lo", "OMPI_MCA_oob_tcp_if_include=lo",
          "NCCL_SOCKET_IFNAME=lo", "OMPI_MCA_mpi_yield_when_idle=1",
          // These two only save time, at the start and after a failure.
          "OMPI_MCA_pml=ob1", "OMPI_MCA_odls_base_sigkill_timeout=0"};
}

Names operator+(Names first, const Names& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace trainer::testing

#pragma once

#include <string>

#include "base/files.h"
#include "base/text.h"

namespace trainer::testing {

struct Outcome {
  int code = -1;  ///< 128 plus the signal, if one ended it; 124 if it hung.
  std::string out;
  std::string err;
};

/// Runs a command in a folder, and ends it after two minutes. `variables` are "NAME=value".
Outcome run_process(const Names& command, const Path& folder, const Names& variables = {});

/// From TRAINER_PROGRAM and TRAINER_MPIRUN, or beside this program, or from PATH.
std::string trainer_program();
std::string mpirun_program();

/// A file of the checkout, which TRAINER_SOURCES names; by default the build folder's parent.
std::string source_file(const std::string& name);

/// Keep Open MPI on loopback, and let it start as root and on few cores.
Names mpi_variables();

Names operator+(Names first, const Names& second);

}  // namespace trainer::testing

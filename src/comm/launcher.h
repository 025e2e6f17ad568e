#pragma once

#include <optional>

namespace trainer {

/// What the environment says about how this process was started.
struct Launcher {
  bool speaks_mpi = false;  ///< mpirun, or srun with PMIx or PMI.
  bool is_srun = false;
  int rank = 0;  ///< As the launcher counts. MPI has the last word.
  int copies = 1;

  static Launcher detect();

  /// Makes the mpirun or the daemon that has started this process give up at once, if one has.
  static void force_out();

  /// Refuses copies that MPI has not joined into one job. Each would take itself for rank 0 of 1,
  /// and overwrite the others' files.
  void require_one_job(int mpi_size) const;
};

}  // namespace trainer

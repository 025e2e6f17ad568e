# Signals, stalls, full disks and SLURM, from outside the program.

add_library(faulty_files MODULE faulty_files.cpp)
set_target_properties(faulty_files PROPERTIES CXX_VISIBILITY_PRESET default)
set(faults "$<TARGET_FILE:faulty_files>")

# add_cluster_test(<name> <script> <its function> <arguments>...)
function(add_cluster_test name script)
  add_test(NAME cluster.${script}.${name} COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/${script}_test.sh"
    "$<TARGET_FILE:trainer>" "${MPIEXEC_EXECUTABLE}" ${ARGN})
  set_tests_properties(cluster.${script}.${name} PROPERTIES
    LABELS cluster SKIP_RETURN_CODE 77 TIMEOUT 300)
endfunction()

add_cluster_test(on_one_rank signals on_one_rank)
add_cluster_test(on_mpirun signals on_mpirun)
add_cluster_test(during_validation signals during_validation "${faults}")
add_cluster_test(a_killed_rank signals a_killed_rank)
add_cluster_test(kills signals kills 8)

add_cluster_test(frozen_rank_0 stalls frozen_rank 0)
add_cluster_test(frozen_rank_2 stalls frozen_rank 2)
add_cluster_test(blocked_read stalls blocked_read "${faults}")
add_cluster_test(slow_progress stalls slow_progress "${faults}")
add_cluster_test(link_down stalls link_down)
add_cluster_test(hosts_that_remain stalls hosts_that_remain)

add_cluster_test(full_or_read_only folder full_or_read_only)
add_cluster_test(second_job folder second_job "${faults}")
add_cluster_test(of_a_batch_job folder of_a_batch_job)

add_cluster_test(srun slurm requeues srun)
add_cluster_test(mpirun slurm requeues mpirun)
add_cluster_test(ends slurm ends)
add_cluster_test(sweeps slurm sweeps)
add_cluster_test(script slurm script)

add_cluster_test(eight_ranks scale many_ranks 2)

add_cluster_test(as_written tutorial "${PROJECT_SOURCE_DIR}/docs/tutorial.md")

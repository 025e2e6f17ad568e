# The folders are fixed: the program looks for its modules in ../lib/trainer.

install(TARGETS trainer DESTINATION bin)
install(TARGETS trainer_dicom DESTINATION lib/trainer)
# Libraries outside the system's folders, such as a toolkit's or conda's, stay where they are.
set_target_properties(trainer trainer_dicom PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
if(TRAINER_HAS_CUDA)
  install(TARGETS trainer_cuda DESTINATION lib/trainer)
  set_target_properties(trainer_cuda PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
endif()

install(DIRECTORY examples DESTINATION share/trainer USE_SOURCE_PERMISSIONS PATTERN runs EXCLUDE)
# The other scripts in launch/ build the project, and are of no use without its sources.
install(PROGRAMS launch/download-weights.sh launch/hosts.sh launch/mpirun.sh launch/train.sbatch
  DESTINATION share/trainer/launch)
install(FILES launch/lib/common.sh launch/lib/nvidia.sh DESTINATION share/trainer/launch/lib)
install(FILES README.md DESTINATION share/doc/trainer OPTIONAL)
install(DIRECTORY docs DESTINATION share/doc/trainer OPTIONAL)

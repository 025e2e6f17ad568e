# The target `bundle` writes trainer-bundle.tar.xz, which runs where nothing can be installed.

set(bundled_tests "")
if(TARGET gpu_tests)
  set(bundled_tests "$<TARGET_FILE:gpu_tests>")
endif()

if(refusal_to_pack)
  set(refuse COMMAND "${CMAKE_COMMAND}" -P "${refusal_to_pack}")
endif()

add_custom_target(bundle
  ${refuse}
  COMMAND "${CMAKE_COMMAND}" -E env "CMAKE=${CMAKE_COMMAND}" "MPIRUN=${MPIEXEC_EXECUTABLE}"
    "${PROJECT_SOURCE_DIR}/launch/bundle/pack.sh" "${PROJECT_BINARY_DIR}" ${bundled_tests}
  USES_TERMINAL VERBATIM)
foreach(target trainer trainer_cuda gpu_tests)
  if(TARGET ${target})
    add_dependencies(bundle ${target})
  endif()
endforeach()

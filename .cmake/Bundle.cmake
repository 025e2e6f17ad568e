# The target `bundle` writes trainer-bundle.tar.xz, which runs where nothing can be installed. The
# target `wheel` writes the Python package, with the same programs and libraries in it.

set(bundled_tests "")
if(TARGET gpu_tests)
  set(bundled_tests "$<TARGET_FILE:gpu_tests>")
endif()

if(refusal_to_pack)
  set(refuse COMMAND "${CMAKE_COMMAND}" -P "${refusal_to_pack}")
endif()

function(add_packing_target name script)
  add_custom_target(${name}
    ${refuse}
    COMMAND "${CMAKE_COMMAND}" -E env "CMAKE=${CMAKE_COMMAND}" "MPIRUN=${MPIEXEC_EXECUTABLE}"
      "${PROJECT_SOURCE_DIR}/launch/bundle/${script}" "${PROJECT_BINARY_DIR}" ${ARGN}
    USES_TERMINAL VERBATIM)
  add_dependencies(${name} trainer)
  if(TARGET trainer_cuda)
    add_dependencies(${name} trainer_cuda)
  endif()
endfunction()

add_packing_target(bundle pack.sh ${bundled_tests})
add_packing_target(wheel wheel.sh)

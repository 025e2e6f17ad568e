# The quick checks. Those that build again or need root are the check_*.sh beside this file.

function(add_script_test name)
  add_test(NAME install.${name} COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/${name}_test.sh" ${ARGN})
  set_tests_properties(install.${name} PROPERTIES LABELS install SKIP_RETURN_CODE 77 TIMEOUT 120)
endfunction()

add_script_test(tree "${CMAKE_COMMAND}" "${PROJECT_BINARY_DIR}" "${TRAINER_HAS_CUDA}")
add_script_test(no_toolkit "${CMAKE_COMMAND}" "${CMAKE_GENERATOR}" "${CMAKE_CXX_COMPILER}")
add_script_test(warnings "${CMAKE_CXX_COMPILER}")
add_script_test(setup)
add_script_test(mpirun)
add_script_test(download)
add_script_test(gpu_check "$<TARGET_FILE:trainer>")

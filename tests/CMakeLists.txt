find_package(GTest REQUIRED)
include(GoogleTest)

# Tests spend their time in the product, and compile twice as fast without optimisation.
add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-O0>)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(test_support STATIC ${support_sources})
expose_headers(test_support PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}/support")
target_link_libraries(test_support PUBLIC trainer_cli GTest::gmock)
compile_in_batches(test_support)

# add_trainer_test(<name> LABEL <label> SOURCES ... [PROGRAM <target>] [LIBRARIES ...])
#
# A GoogleTest program, each of whose tests is one CTest test. PROGRAM is the trainer that they
# start. It lands beside that program, so that it finds the CUDA module as the program does.
function(add_trainer_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "LABEL;PROGRAM" "SOURCES;LIBRARIES")
  if(NOT test_PROGRAM)
    set(test_PROGRAM trainer)
  endif()
  add_executable(${name} ${test_SOURCES})
  compile_in_batches(${name})
  add_dependencies(${name} ${test_PROGRAM})
  target_link_libraries(${name} PRIVATE ${test_LIBRARIES} test_support GTest::gmock_main)
  set(variables "TRAINER_PROGRAM=${PROJECT_BINARY_DIR}/${test_PROGRAM}"
    "TRAINER_MPIRUN=${MPIEXEC_EXECUTABLE}" "TRAINER_SOURCES=${PROJECT_SOURCE_DIR}")
  set_target_properties(${name} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}"
    CROSSCOMPILING_EMULATOR "${CMAKE_COMMAND};-E;env;${variables}")
  gtest_discover_tests(${name} TEST_PREFIX "${test_LABEL}." NO_PRETTY_VALUES DISCOVERY_TIMEOUT 60
    PROPERTIES LABELS ${test_LABEL} TIMEOUT 600)
endfunction()

# The tests in these folders start the real program. The other folders mirror src/.
file(GLOB program_sources CONFIGURE_DEPENDS cli/*.cpp distributed/*.cpp reference/*.cpp)
import_library(onnx_checker onnx/checker.h onnx)
add_trainer_test(program_tests LABEL program SOURCES ${program_sources}
  LIBRARIES onnx_checker onnx_proto HDF5::HDF5)

# ONNX Runtime runs our exports, in the Python that launch/test.sh links into the build folder.
foreach(check IN ITEMS fixtures imported layers detector preprocessing)
  add_test(NAME program.OnnxRuntime.${check} COMMAND sh -c [[test -x "$0" || exit 77; exec "$0" "$@"]]
    "${PROJECT_BINARY_DIR}/python/bin/python"
    "${CMAKE_CURRENT_SOURCE_DIR}/reference/scripts/onnx_export.py" "$<TARGET_FILE:trainer>" ${check})
  set_tests_properties(program.OnnxRuntime.${check} PROPERTIES
    LABELS program SKIP_RETURN_CODE 77 TIMEOUT 600)
endforeach()

# A process for each file, as TensorFlow and PyTorch do not always get on in one.
file(GLOB python_tests CONFIGURE_DEPENDS python/test_*.py)
foreach(file IN LISTS python_tests)
  get_filename_component(name "${file}" NAME_WE)
  add_test(NAME python.${name} COMMAND sh -c [[test -x "$0" || exit 77; exec "$0" "$@"]]
    "${PROJECT_BINARY_DIR}/python/bin/python" -B -m pytest -q -p no:cacheprovider "${file}")
  set_tests_properties(python.${name} PROPERTIES LABELS python SKIP_RETURN_CODE 77 TIMEOUT 600 COST 100
    ENVIRONMENT "TRAINER_PROGRAM=${PROJECT_BINARY_DIR}/trainer;TRAINER_MPIRUN=${MPIEXEC_EXECUTABLE}")
endforeach()

file(GLOB unit_sources CONFIGURE_DEPENDS */*.cpp)
list(FILTER unit_sources EXCLUDE REGEX
  "/(cli|cluster|distributed|reference|support|gpu|simulated_gpu|benchmarks)/[^/]*$")
add_trainer_test(unit_tests LABEL unit SOURCES ${unit_sources})

# The same tests run on a real card and, from simulated_gpu/, on the simulated one.
add_library(gpu_test_cases OBJECT gpu/fused_groups_test.cpp gpu/fusion_test.cpp gpu/memory_test.cpp
  gpu/operations_test.cpp gpu/runs_test.cpp)
expose_headers(gpu_test_cases PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}/gpu")
target_link_libraries(gpu_test_cases PUBLIC test_support)
compile_in_batches(gpu_test_cases)
add_trainer_test(gpu_tests LABEL gpu SOURCES gpu/real_gpu.cpp LIBRARIES gpu_test_cases)

add_subdirectory(cluster)
add_subdirectory(install)

if(TRAINER_HAS_CUDA)
  add_subdirectory(simulated_gpu)
else()
  message(STATUS "The simulated GPU needs CUDA's headers and cuDNN, so its tests are left out.")
endif()

# The product's CUDA back end on stand-ins for NVIDIA's libraries. Only cuDNN is linked, for its
# descriptors. As objects, these come before the product's libraries in a link, so their sanitised
# copies of the kernels' inline functions are the ones that stay.
file(GLOB stand_ins CONFIGURE_DEPENDS *.cpp)
list(FILTER stand_ins EXCLUDE REGEX "/main\\.cpp$")
file(GLOB back_end CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/src/device/cuda/*.cpp")
add_library(simulated_gpu OBJECT ${stand_ins} ${back_end})
expose_headers(simulated_gpu PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}")
target_include_directories(simulated_gpu SYSTEM PUBLIC
  ${CUDAToolkit_INCLUDE_DIRS} "${nccl_INCLUDE_DIR}")
target_link_libraries(simulated_gpu PUBLIC trainer_device cudnn)
# As a build for CUDA 12 has it, so that a Pascal card can be played.
set_property(SOURCE "${PROJECT_SOURCE_DIR}/src/device/cuda/versions.cpp" PROPERTY COMPILE_DEFINITIONS
  TRAINER_OLDEST_CAPABILITY=60
  TRAINER_ARCHITECTURES="60-real,70-real,80-real,90-real,100-real,120")
# The kernels take a GPU's wide accesses, whose alignment is checked.
target_compile_definitions(simulated_gpu PUBLIC TRAINER_SIMULATED_GPU)
target_compile_options(simulated_gpu PUBLIC -Wno-psabi)

set_source_files_properties(host_compiler.cpp PROPERTIES
  COMPILE_DEFINITIONS "SIMULATED_COMPILER=\"${CMAKE_CXX_COMPILER}\"")
set_source_files_properties(nvrtc.cpp PROPERTIES
  COMPILE_DEFINITIONS "REAL_NVRTC=\"${nvrtc_LIBRARY}\"")

# These bring CUDA's keywords as macros.
compile_in_batches(simulated_gpu EXCEPT "/(kernel_language|modules|product_kernels)\\.cpp$")
get_target_property(optimised simulated_gpu SOURCES)
list(FILTER optimised EXCLUDE REGEX "/src.device.cuda.[^/]*$")
set_source_files_properties(${optimised} PROPERTIES COMPILE_OPTIONS "-O1;-g1")

set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
target_compile_options(simulated_gpu PUBLIC ${sanitizers})
target_link_options(simulated_gpu PUBLIC ${sanitizers})

add_executable(trainer_simulated main.cpp)
target_link_libraries(trainer_simulated PRIVATE simulated_gpu trainer_cli)
set_target_properties(trainer_simulated PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")

file(GLOB test_sources CONFIGURE_DEPENDS tests/*.cpp)
add_trainer_test(simulated_gpu_tests LABEL simulated-gpu PROGRAM trainer_simulated
  SOURCES ${test_sources} LIBRARIES simulated_gpu gpu_test_cases)

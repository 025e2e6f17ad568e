cmake_minimum_required(VERSION 3.22)
project(trainer VERSION 0.1.0 LANGUAGES C CXX
  DESCRIPTION "Data-parallel neural network training with MPI, on GPUs or CPUs")

set(TRAINER_CUDA AUTO CACHE STRING "Build the CUDA back end: AUTO, ON or OFF")
set(TRAINER_CARDS "" CACHE STRING
  "The compute capabilities to build for, such as 86;90. Empty: every card that CUDA serves")
option(TRAINER_TESTS "Build the tests" ON)
option(TRAINER_UNITY "Compile the sources of a folder in batches" ON)
option(TRAINER_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

list(APPEND CMAKE_MODULE_PATH "${PROJECT_SOURCE_DIR}/.cmake")
include(Compiler)
include(Dependencies)
include(Cuda)
include(Library)
include(Prelude)
include(Unity)

add_subdirectory(kernels)
add_subdirectory(src)

if(TRAINER_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

include(Install)
include(Package)
include(Bundle)

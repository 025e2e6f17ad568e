# Sets TRAINER_HAS_CUDA and TRAINER_OLDEST_CAPABILITY, and defines the targets cudnn, nccl, nvrtc.

set(TRAINER_HAS_CUDA OFF)

macro(build_without_cuda reason)
  if(TRAINER_CUDA STREQUAL "ON")
    message(FATAL_ERROR "TRAINER_CUDA is ON, but ${reason}.")
  endif()
  message(STATUS "Building WITHOUT the CUDA back end, for CPUs only: ${reason}.")
  return()
endmacro()

if(NOT TRAINER_CUDA)
  build_without_cuda("TRAINER_CUDA is OFF")
endif()

find_package(CUDAToolkit 12 QUIET)
if(NOT CUDAToolkit_FOUND OR NOT CUDAToolkit_NVCC_EXECUTABLE OR NOT TARGET CUDA::cublasLt)
  build_without_cuda("no CUDA toolkit of version 12 or newer was found")
endif()

foreach(library cudnn nccl nvrtc)
  find_path(${library}_INCLUDE_DIR ${library}.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
  find_library(${library}_LIBRARY ${library} HINTS "${CUDAToolkit_LIBRARY_DIR}")
  if(NOT ${library}_INCLUDE_DIR OR NOT ${library}_LIBRARY)
    build_without_cuda("CUDA ${CUDAToolkit_VERSION} was found, but ${library} was not")
  endif()
  add_library(${library} UNKNOWN IMPORTED)
  set_target_properties(${library} PROPERTIES IMPORTED_LOCATION "${${library}_LIBRARY}"
    INTERFACE_INCLUDE_DIRECTORIES "${${library}_INCLUDE_DIR}")
endforeach()

file(STRINGS "${cudnn_INCLUDE_DIR}/cudnn_version.h" lines REGEX "^#define CUDNN_(MAJOR|MINOR) ")
string(REGEX REPLACE "[^0-9]*([0-9]+)[^0-9]+([0-9]+).*" "\\1.\\2" cudnn_version "${lines}")
if(cudnn_version VERSION_LESS 9.8)
  build_without_cuda("cuDNN ${cudnn_version} was found, but 9.8 or newer is needed")
endif()

# One for each family that the toolkit knows. The newest also carries PTX, for later cards.
if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 13)
  set(cuda_families 75-real 80-real 90-real 100-real 120)
elseif(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.8)
  set(cuda_families 60-real 70-real 80-real 90-real 100-real 120)
else()
  set(cuda_families 60-real 70-real 80-real 90)
endif()

# A card that is too old for the toolkit gets the oldest family, and the program says what to do.
function(families_of_cards result)
  foreach(card IN LISTS ARGN)
    list(GET cuda_families 0 nearest)
    foreach(family IN LISTS cuda_families)
      string(REPLACE -real "" capability ${family})
      if(capability LESS_EQUAL card)
        set(nearest ${family})
      endif()
    endforeach()
    list(APPEND chosen ${nearest})
  endforeach()
  list(REMOVE_DUPLICATES chosen)
  set(${result} ${chosen} PARENT_SCOPE)
endfunction()

if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
  set(CMAKE_CUDA_ARCHITECTURES ${cuda_families})
  if(TRAINER_CARDS)
    families_of_cards(CMAKE_CUDA_ARCHITECTURES ${TRAINER_CARDS})
    set(refusal_to_pack "${CMAKE_CURRENT_LIST_DIR}/RefuseToPack.cmake")
  endif()
endif()
string(REGEX MATCH "^[0-9]+" TRAINER_OLDEST_CAPABILITY "${cuda_families}")
string(REPLACE ";" "," TRAINER_ARCHITECTURES "${CMAKE_CUDA_ARCHITECTURES}")

if(NOT CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_COMPILER "${CUDAToolkit_NVCC_EXECUTABLE}")
endif()
set(CMAKE_CUDA_STANDARD 17)
set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
enable_language(CUDA)
# From 12.8 on, nvcc warns that CUDA 13 drops Pascal and Volta.
add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:-Wno-deprecated-gpu-targets>")

set(TRAINER_HAS_CUDA ON)
message(STATUS
  "Building the CUDA back end with CUDA ${CUDAToolkit_VERSION}, for ${CMAKE_CUDA_ARCHITECTURES}.")

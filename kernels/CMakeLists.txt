add_library(trainer_kernels INTERFACE)
expose_headers(trainer_kernels INTERFACE "${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(trainer_kernels INTERFACE trainer_base)

if(TRAINER_HAS_CUDA)
  add_library(trainer_cuda_kernels STATIC cuda/launch.cu cuda/repack.cu)
  target_link_libraries(trainer_cuda_kernels PUBLIC trainer_kernels CUDA::cudart)
  # As for generated kernels, so that a value is the same whichever kernel computes it.
  target_compile_options(trainer_cuda_kernels PRIVATE --fmad=false)
endif()

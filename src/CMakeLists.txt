# Each folder may use only those that it names here.
add_folder(base PUBLIC fmt::fmt Threads::Threads)
add_folder(graph PUBLIC trainer_base trainer_kernels)
add_folder(formula PUBLIC trainer_graph)
add_folder(model PUBLIC trainer_formula)
add_folder(objective PUBLIC trainer_model)
add_folder(plan PUBLIC trainer_graph)
add_folder(device PUBLIC trainer_plan PRIVATE onednn OpenMP::OpenMP_CXX ${CMAKE_DL_LIBS})
add_folder(comm PUBLIC trainer_device PRIVATE MPI::MPI_CXX)
add_folder(formats PUBLIC trainer_base PRIVATE
  nlohmann_json::nlohmann_json HDF5::HDF5 yaml-cpp::yaml-cpp ZLIB::ZLIB libzip liblzf
  JPEG::JPEG PNG::PNG TIFF::TIFF GIF::GIF pugixml::pugixml Iconv::Iconv onnx_proto ${CMAKE_DL_LIBS})
add_folder(data PUBLIC trainer_formats PRIVATE trainer_kernels ZLIB::ZLIB)
add_folder(step PUBLIC trainer_objective trainer_device trainer_data)
add_folder(runtime PUBLIC trainer_step trainer_comm)
add_folder(train PUBLIC trainer_runtime)
add_folder(interop PUBLIC trainer_objective trainer_data PRIVATE nlohmann_json::nlohmann_json)
add_folder(checkpoint PUBLIC trainer_train trainer_interop)
add_messages(tensorboard_proto report/tensorboard.proto)
add_folder(report PUBLIC trainer_checkpoint PRIVATE nlohmann_json::nlohmann_json
  Boost::headers tensorboard_proto)
add_folder(tasks PUBLIC trainer_report PRIVATE nlohmann_json::nlohmann_json)
add_folder(job PUBLIC trainer_tasks)
add_folder(check PUBLIC trainer_report)
add_folder(cli PUBLIC trainer_check trainer_job PRIVATE Boost::program_options)
# Nothing refers to a layer that registers itself, so a linker would leave it in its archive.
foreach(folder model tasks)
  target_link_libraries(trainer_${folder} INTERFACE $<TARGET_OBJECTS:trainer_${folder}>)
endforeach()
target_compile_definitions(trainer_formats PRIVATE ZLIB_CONST)
set_source_files_properties(cli/program.cpp cli/doctor_command.cpp PROPERTIES
  COMPILE_DEFINITIONS "TRAINER_VERSION=\"${PROJECT_VERSION}\"")
set_source_files_properties(cli/relaunch.cpp PROPERTIES
  COMPILE_DEFINITIONS "TRAINER_BUILD_MPIRUN=\"${MPIEXEC_EXECUTABLE}\"")

add_executable(trainer cli/main.cpp)
target_link_libraries(trainer PRIVATE trainer_cli)
set_target_properties(trainer PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")

# Kernels read neither errno nor floating-point flags, and GCC must know that to vectorise them.
set_source_files_properties(device/cpu/launcher.cpp formats/number_format.cpp
  formats/hdf5/chunks.cpp formats/column_major.cpp data/patch.cpp data/column.cpp
  base/sample.cpp comm/mpi_collective.cpp data/transforms/resample.cpp data/transforms/colour.cpp
  data/transforms/rand_augment.cpp data/transforms/intensity.cpp data/loader/mixed_dataset.cpp
  data/array_dataset_read.cpp data/gaps.cpp checkpoint/snapshot.cpp PROPERTIES
  COMPILE_OPTIONS "-O3;-fno-math-errno;-fno-trapping-math")

set(own_routines attention/tile.cpp lstm.cpp
  fused/chain.cpp fused/tile_loops.cpp fused/tile_runner.cpp)
list(TRANSFORM own_routines PREPEND device/cpu/)
set_source_files_properties(${own_routines} PROPERTIES
  COMPILE_OPTIONS "-O3;-fno-math-errno;-fno-trapping-math;-ffp-contract=fast")
# These spell out their vectors, so the compiler would only vectorise their remainders.
# Even a debug build must optimise them, or nothing is inlined.
set(vector_routines attention/routine.cpp blank_windows.cpp own_routine.cpp
  packing.cpp product.cpp winograd.cpp)
list(TRANSFORM vector_routines PREPEND device/cpu/)
set_source_files_properties(${vector_routines} PROPERTIES
  COMPILE_OPTIONS "-O2;-fno-tree-vectorize;-fno-trapping-math;-ffp-contract=fast")
# Wide vectors never cross a call, as all is inlined. So how a call would pass them is no matter.
target_compile_options(trainer_device PRIVATE -Wno-psabi)

foreach(folder base graph formula model objective plan device comm formats data step runtime train
    interop checkpoint report tasks job check cli)
  compile_in_batches(trainer_${folder})
endforeach()

add_kernel_prelude(trainer_device
  cuda/standard_names.h inline.h math.h narrow_floats.h scalar_ops.h cuda/fused.h)

add_library(trainer_dicom MODULE formats/dicom/gdcm/module.cpp)
target_link_libraries(trainer_dicom PRIVATE trainer_base gdcm)
expose_headers(trainer_dicom PRIVATE "${CMAKE_CURRENT_SOURCE_DIR}/formats")
target_link_options(trainer_dicom PRIVATE LINKER:--no-undefined)
set_target_properties(trainer_dicom PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
add_dependencies(trainer trainer_dicom)
# See formats/dicom/codec.cpp.
target_link_options(trainer_formats INTERFACE LINKER:--export-dynamic-symbol=__assert_fail)

if(TRAINER_HAS_CUDA)
  file(GLOB cuda_sources CONFIGURE_DEPENDS device/cuda/*.cpp)
  add_library(trainer_cuda MODULE ${cuda_sources})
  target_link_libraries(trainer_cuda PRIVATE
    trainer_device trainer_cuda_kernels CUDA::cudart CUDA::cublasLt cudnn nccl nvrtc
    ${CMAKE_DL_LIBS})
  set_property(SOURCE device/cuda/versions.cpp PROPERTY COMPILE_DEFINITIONS
    TRAINER_OLDEST_CAPABILITY=${TRAINER_OLDEST_CAPABILITY}
    TRAINER_ARCHITECTURES="${TRAINER_ARCHITECTURES}")
  compile_in_batches(trainer_cuda)
  target_link_options(trainer_cuda PRIVATE LINKER:--no-undefined LINKER:--as-needed)
  set_target_properties(trainer_cuda PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
endif()

set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI REQUIRED COMPONENTS CXX)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(Threads REQUIRED)
find_package(Iconv REQUIRED)
find_package(ZLIB REQUIRED)
find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_package(TIFF REQUIRED)
find_package(GIF 5.1 REQUIRED)
find_package(pugixml REQUIRED)
find_package(HDF5 1.10.7 REQUIRED COMPONENTS C)
find_package(Boost CONFIG REQUIRED COMPONENTS program_options)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)

find_package(yaml-cpp REQUIRED)
if(NOT TARGET yaml-cpp::yaml-cpp)
  add_library(yaml-cpp::yaml-cpp ALIAS yaml-cpp)
endif()

# import_library(<target> <header> <library> [<options of find_path>]): for those whose package
# files cannot be relied on.
function(import_library target header library)
  string(TOUPPER ${target} name)
  find_path(${name}_INCLUDE_DIR ${header} ${ARGN} REQUIRED)
  find_library(${name}_LIBRARY ${library} REQUIRED)
  add_library(${target} UNKNOWN IMPORTED)
  set_target_properties(${target} PROPERTIES
    IMPORTED_LOCATION "${${name}_LIBRARY}" INTERFACE_INCLUDE_DIRECTORIES "${${name}_INCLUDE_DIR}")
endfunction()

# Debian's oneDNN package file asks for OpenCL's headers, and its libzip's for libzip's programs.
import_library(onednn oneapi/dnnl/dnnl.hpp dnnl)
import_library(libzip zip.h zip)
import_library(liblzf liblzf/lzf.h lzf)
# GDCM's asks for its programs, and for VTK.
set(gdcm_folders PATH_SUFFIXES gdcm-3.2 gdcm-3.0 gdcm-2.8)
import_library(gdcm gdcmImageReader.h gdcmMSFF ${gdcm_folders})
import_library(gdcm_data_sets gdcmReader.h gdcmDSED ${gdcm_folders})
import_library(gdcm_common gdcmTrace.h gdcmCommon ${gdcm_folders})
target_link_libraries(gdcm INTERFACE gdcm_data_sets gdcm_common)

# Only protobuf's own package file knows that newer versions need Abseil. Debian's has none.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_package(Protobuf MODULE REQUIRED)
endif()
# Only ONNX's messages: its checker and shape rules know no opset newer than the library.
import_library(onnx_proto onnx/onnx_pb.h onnx_proto)
target_link_libraries(onnx_proto INTERFACE protobuf::libprotobuf)
target_compile_definitions(onnx_proto INTERFACE ONNX_ML=1 ONNX_NAMESPACE=onnx)

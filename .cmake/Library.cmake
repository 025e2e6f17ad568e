# Lets `target` and its users include a folder's headers as "<folder name>/...", and nothing from
# the folder's siblings. So an include against the direction of the dependencies fails to build.
function(expose_headers target scope folder)
  cmake_path(GET folder FILENAME name)
  set(root "${PROJECT_BINARY_DIR}/include/${name}")
  file(MAKE_DIRECTORY "${root}")
  file(CREATE_LINK "${folder}" "${root}/${name}" SYMBOLIC)
  target_include_directories(${target} ${scope} "${root}")
endfunction()

# add_folder(<name> [PUBLIC ...] [PRIVATE ...]): src/<name> as the library trainer_<name>.
function(add_folder name)
  set(folder "${PROJECT_SOURCE_DIR}/src/${name}")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${folder}/*.cpp")
  list(FILTER sources EXCLUDE REGEX "/src/(device/cuda/[^/]*|formats/dicom/gdcm/.*|cli/main\\.cpp)$")
  add_library(trainer_${name} STATIC ${sources})
  expose_headers(trainer_${name} PUBLIC "${folder}")
  target_link_libraries(trainer_${name} ${ARGN})
endfunction()

# add_messages(<target> <name>.proto): protobuf's classes for a file, as the header "<name>.pb.h".
function(add_messages target proto)
  cmake_path(ABSOLUTE_PATH proto)
  cmake_path(GET proto PARENT_PATH folder)
  cmake_path(GET proto STEM name)
  set(out "${PROJECT_BINARY_DIR}/generated/${target}")
  file(MAKE_DIRECTORY "${out}")
  add_custom_command(OUTPUT "${out}/${name}.pb.cc" "${out}/${name}.pb.h" DEPENDS "${proto}"
    COMMAND $<TARGET_FILE:protobuf::protoc> "--proto_path=${folder}" "--cpp_out=${out}" "${proto}"
    VERBATIM)
  add_library(${target} STATIC "${out}/${name}.pb.cc")
  target_include_directories(${target} SYSTEM PUBLIC "${out}")
  target_link_libraries(${target} PUBLIC protobuf::libprotobuf)
  # The code is not ours to mend, and runs too seldom to be worth optimising.
  target_compile_options(${target} PRIVATE -w -O0)
endfunction()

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
  list(FILTER sources EXCLUDE REGEX "/src/(device/cuda/[^/]*|cli/main\\.cpp)$")
  add_library(trainer_${name} STATIC ${sources})
  expose_headers(trainer_${name} PUBLIC "${folder}")
  target_link_libraries(trainer_${name} ${ARGN})
endfunction()

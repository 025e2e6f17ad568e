# Most of a source's time goes on the headers and templates that it shares with its neighbours, so
# they are compiled together. CMake's own unity files name their sources by absolute paths, which
# ccache cannot match in another checkout, and a new source shifts all the batches after it.

set(unity_batch_size 10)

# compile_in_batches(<target> [EXCEPT <regex>]): call it once the sources have their properties, as
# those with flags of their own stay apart. A batch never spans folders.
function(compile_in_batches target)
  if(NOT TRAINER_UNITY)
    return()
  endif()
  cmake_parse_arguments(PARSE_ARGV 1 unity "" EXCEPT "")
  get_target_property(sources ${target} SOURCES)
  if(unity_EXCEPT)
    list(FILTER sources EXCLUDE REGEX "${unity_EXCEPT}")
  endif()

  set(folders "")
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source NORMALIZE)
    get_source_file_property(options "${source}" COMPILE_OPTIONS)
    get_source_file_property(definitions "${source}" COMPILE_DEFINITIONS)
    if(NOT options AND NOT definitions)
      file(RELATIVE_PATH path "${PROJECT_SOURCE_DIR}" "${source}")
      cmake_path(GET path PARENT_PATH folder)
      list(APPEND folders ${folder})
      list(APPEND sources_in_${folder} "${source}")
    endif()
  endforeach()

  list(REMOVE_DUPLICATES folders)
  foreach(folder IN LISTS folders)
    add_batches(${target} ${folder} ${sources_in_${folder}})
  endforeach()
  # GCC takes every included file for a header, whose classes others might see.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
endfunction()

# add_batches(<target> <folder> <source>...): a source's name alone chooses among the batches.
function(add_batches target folder)
  list(LENGTH ARGN count)
  if(count EQUAL 1)
    return()
  endif()
  math(EXPR batch_count "(${count} + ${unity_batch_size} / 2) / ${unity_batch_size}")
  if(batch_count EQUAL 0)
    set(batch_count 1)
  endif()
  file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/unity")
  file(REAL_PATH "${PROJECT_BINARY_DIR}/unity" home)

  set(batches "")
  foreach(source IN LISTS ARGN)
    cmake_path(GET source FILENAME name)
    string(MD5 hash "${name}")
    string(SUBSTRING ${hash} 0 6 hash)
    math(EXPR batch "0x${hash} % ${batch_count}")
    file(RELATIVE_PATH path "${home}" "${source}")
    string(APPEND text_${batch} "#include \"${path}\"\n")
    list(APPEND batches ${batch})
  endforeach()
  set_source_files_properties(${ARGN} PROPERTIES HEADER_FILE_ONLY ON)

  list(REMOVE_DUPLICATES batches)
  string(REPLACE / - stem ${folder})
  foreach(batch IN LISTS batches)
    set(file "${PROJECT_BINARY_DIR}/unity/${stem}-${batch}.cpp")
    file(CONFIGURE OUTPUT "${file}" CONTENT "${text_${batch}}" @ONLY)
    target_sources(${target} PRIVATE "${file}")
  endforeach()
endfunction()

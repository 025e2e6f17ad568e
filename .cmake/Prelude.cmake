# add_kernel_prelude(<target> <header>...): gives the target `kernel_prelude()`, which returns those
# headers of kernels/ as one text. Generated kernels are compiled where the sources are absent.
function(add_kernel_prelude target)
  set(prelude "")
  foreach(header IN LISTS ARGN)
    set(path "${PROJECT_SOURCE_DIR}/kernels/${header}")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${path}")
    file(READ "${path}" text)
    string(REGEX REPLACE "#(include|pragma once)[^\n]*\n" "" text "${text}")
    string(APPEND prelude "${text}")
  endforeach()
  set(source "${PROJECT_BINARY_DIR}/generated/kernel_prelude.cpp")
  file(CONFIGURE OUTPUT "${source}" @ONLY CONTENT [[
#include "device/codegen/kernel_source.h"

const char* trainer::kernel_prelude() { return R"prelude(@prelude@)prelude"; }
]])
  target_sources(${target} PRIVATE "${source}")
endfunction()

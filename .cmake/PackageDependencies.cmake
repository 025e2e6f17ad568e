# CPack runs this on the staged files. Its own search for dependencies would cover the CUDA module
# too, and so require NVIDIA's libraries of those who have no GPU.

# dpkg-shlibdeps insists on running in a source package.
set(scratch "${CPACK_TOPLEVEL_DIRECTORY}/shlibdeps")
file(WRITE "${scratch}/debian/control" "")
execute_process(
  COMMAND dpkg-shlibdeps -O "${CPACK_TEMPORARY_DIRECTORY}/usr/bin/trainer"
    "${CPACK_TEMPORARY_DIRECTORY}/usr/lib/trainer/libtrainer_dicom.so"
  WORKING_DIRECTORY "${scratch}"
  OUTPUT_VARIABLE libraries OUTPUT_STRIP_TRAILING_WHITESPACE
  ERROR_VARIABLE complaints RESULT_VARIABLE status)
if(NOT status EQUAL 0)
  message(FATAL_ERROR "A .deb needs dpkg-dev, and a build against the system's packages. "
    "dpkg-shlibdeps failed (${status}): ${complaints}")
endif()

string(REPLACE "shlibs:Depends=" "" libraries "${libraries}")
set(CPACK_DEBIAN_PACKAGE_DEPENDS "${libraries}, openmpi-bin")

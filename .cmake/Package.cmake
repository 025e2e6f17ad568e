# The target `package` writes a .deb, for the release of Debian or Ubuntu that it is built on.

set(CPACK_GENERATOR DEB)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The trainer developers")
set(CPACK_PACKAGE_DESCRIPTION
  "Trains with MPI on CPUs. Where NVIDIA's driver, CUDA, cuDNN and NCCL are
installed, from whatever source, it trains on GPUs too.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_COMPRESSION_TYPE xz)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS dataset-fashion-mnist)
set(CPACK_PRE_BUILD_SCRIPTS ${refusal_to_pack} "${CMAKE_CURRENT_LIST_DIR}/PackageDependencies.cmake")
include(CPack)

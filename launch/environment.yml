# All that building and testing need, from conda-forge. For GPUs, add environment-cuda12.yml or
# environment-cuda13.yml. launch/setup.sh does this by itself where it cannot use apt.
name: trainer
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gcc=14  # The newest that CUDA 12 accepts.
  - gxx=14
  - cmake>=3.22
  - ninja
  - ccache
  - openmpi
  - onednn=*=omp*  # With OpenMP, like the program's own loops.
  - hdf5=*=nompi*
  - yaml-cpp
  - fmt
  - nlohmann_json
  - libboost-devel
  - zlib
  - libzip
  - liblzf
  - libjpeg-turbo
  - libpng
  - libtiff
  - gdcm
  - giflib
  - pugixml
  - libonnx
  - libprotobuf
  - gtest
  - gmock

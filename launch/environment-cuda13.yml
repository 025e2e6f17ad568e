# Added to environment.yml for Turing and newer cards, with a driver of 580 or newer.
name: trainer
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cuda-version=13.0
  - cuda-nvcc
  - cuda-cudart-dev
  - cuda-nvrtc-dev
  - libcublas-dev
  - cudnn=9
  - nccl

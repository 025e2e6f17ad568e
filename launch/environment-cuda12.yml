# Added to environment.yml for Pascal and Volta cards, and for drivers from 525 to 579.
name: trainer
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cuda-version=12.9
  - cuda-nvcc
  - cuda-cudart-dev
  - cuda-nvrtc-dev
  - libcublas-dev
  - cudnn=9.10  # 9.11 dropped every card before Turing.
  - nccl

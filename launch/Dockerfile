# UNTRIED: this image has not been built yet. From the project's top:
#
#   docker build --file launch/Dockerfile --tag trainer .
#   docker run --rm --gpus all --shm-size 1g --volume "$PWD:/work" trainer job.yaml
#
# The base has CUDA 12, cuDNN 9.8 and NCCL, which serve Pascal and every later card.
ARG BASE=nvidia/cuda:12.8.1-cudnn-devel-ubuntu24.04
FROM ${BASE}

# The packages come first, so that a change to the sources does not install them again.
ENV TRAINER_SETUP=apt
COPY launch /source/launch
RUN /source/launch/setup.sh && rm -rf /var/lib/apt/lists/*

COPY . /source
RUN CCACHE_DISABLE=1 /source/launch/build.sh -DTRAINER_TESTS=OFF -DTRAINER_CUDA=ON \
    && cmake --install /source/build --prefix /usr/local --strip \
    && rm -rf /source/build

WORKDIR /work
ENTRYPOINT ["/usr/local/share/trainer/launch/mpirun.sh"]
CMD ["/usr/local/share/trainer/examples/fashion-mnist/job.yaml"]

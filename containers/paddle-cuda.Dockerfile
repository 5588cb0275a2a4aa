# This image runs Paddle Inference with CUDA 11.8, which the default index's 2.6 wheels were built for.
# For 3.x, give the block Paddle's own index for your CUDA as `extra_index_url`, and a `base_image` to match.
# The base is the devel image, because Paddle opens libcudnn.so and libcublas.so by their unversioned names.
ARG BASE_IMAGE=nvidia/cuda:11.8.0-cudnn8-devel-ubuntu22.04
FROM ${BASE_IMAGE}

RUN apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
    python3-venv libgomp1 && rm -rf /var/lib/apt/lists/*

COPY install-release /usr/local/bin/
ARG VERSION
ARG NUMPY=numpy
RUN sh /usr/local/bin/install-release paddlepaddle-gpu "$VERSION" "$NUMPY"

ENV PATH=/opt/venv/bin:$PATH HOME=/tmp
USER 65534

# This image runs ONNX Runtime with CUDA and cuDNN from NVIDIA's image.
# Give the `base_image` that the release was built for:
#   to 1.18.1      nvidia/cuda:11.8.0-cudnn8-runtime-ubuntu22.04
#   1.19 to 1.26   the default
#   from 1.27      nvidia/cuda:13.0.1-cudnn-runtime-ubuntu24.04
ARG BASE_IMAGE=nvidia/cuda:12.6.3-cudnn-runtime-ubuntu24.04
FROM ${BASE_IMAGE}

RUN apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends python3-venv \
    && rm -rf /var/lib/apt/lists/*

COPY install-release /usr/local/bin/
ARG VERSION
ARG NUMPY=numpy
RUN sh /usr/local/bin/install-release onnxruntime-gpu "$VERSION" "$NUMPY"

ENV PATH=/opt/venv/bin:$PATH HOME=/tmp
USER 65534

# This image runs OpenVINO with Intel's OpenCL driver.
# The driver comes from the Linux distribution, so it stays the same as VERSION changes.
# A GPU newer than that driver needs a newer `base_image`; a release before 2024.1 needs ubuntu:22.04 for its Python.
ARG BASE_IMAGE=ubuntu:24.04
FROM ${BASE_IMAGE}

RUN apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
    python3-venv ocl-icd-libopencl1 intel-opencl-icd && rm -rf /var/lib/apt/lists/*

COPY install-release /usr/local/bin/
ARG VERSION
ARG NUMPY=numpy
RUN sh /usr/local/bin/install-release openvino "$VERSION" "$NUMPY"

ENV PATH=/opt/venv/bin:$PATH HOME=/tmp
USER 65534

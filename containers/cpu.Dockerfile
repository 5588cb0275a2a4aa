# This image runs ONNX Runtime, OpenVINO, OpenCV or Paddle on the CPU. PACKAGE chooses which.
ARG BASE_IMAGE=python:3.11-slim
FROM ${BASE_IMAGE}

# Paddle links to libgomp.
RUN apt-get update && apt-get install -y --no-install-recommends libgomp1 && rm -rf /var/lib/apt/lists/*

COPY install-release /usr/local/bin/
ARG VERSION
ARG PACKAGE=onnxruntime
ARG NUMPY=numpy
RUN sh /usr/local/bin/install-release "$PACKAGE" "$VERSION" "$NUMPY"

ENV PATH=/opt/venv/bin:$PATH HOME=/tmp
USER 65534

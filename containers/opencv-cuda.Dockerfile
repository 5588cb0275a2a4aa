# This image builds OpenCV's DNN module from source with CUDA. VERSION is an OpenCV git tag, such as 4.8.0.
# Each architecture in CUDA_ARCH_BIN makes the build longer, so give only your card's in `build_args`.
ARG BASE_IMAGE=nvidia/cuda:11.8.0-cudnn8-devel-ubuntu22.04
FROM ${BASE_IMAGE}

RUN apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
    build-essential ca-certificates cmake git ninja-build python3-dev python3-numpy \
    && rm -rf /var/lib/apt/lists/*

ARG VERSION
ARG CUDA_ARCH_BIN="6.1;7.5;8.0;8.6;8.9;9.0"
RUN for repository in opencv opencv_contrib; do \
        git clone --depth 1 --branch "$VERSION" "https://github.com/opencv/$repository" "/src/$repository" || exit; \
    done \
    && cmake -S /src/opencv -B /src/build -G Ninja -D CMAKE_BUILD_TYPE=Release \
        -D OPENCV_EXTRA_MODULES_PATH=/src/opencv_contrib/modules -D BUILD_LIST=cudev,dnn,python3 \
        -D WITH_CUDA=ON -D WITH_CUDNN=ON -D WITH_CUBLAS=ON -D OPENCV_DNN_CUDA=ON -D "CUDA_ARCH_BIN=$CUDA_ARCH_BIN" \
        -D BUILD_TESTS=OFF -D BUILD_PERF_TESTS=OFF -D OPENCV_PYTHON3_INSTALL_PATH=/opt/opencv/python \
    && cmake --build /src/build --target install && ldconfig && rm -rf /src

ENV PYTHONPATH=/opt/opencv/python HOME=/tmp
USER 65534

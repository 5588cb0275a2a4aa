# yaml-language-server: $schema=../../docs/matrix.schema.json
#
# In OpenCV 4.8.0 built with CUDA 11.8, concat((x + p) * s, sigmoid(x + q)) differed between the CPU and
# CUDA. The cause was the fusion of Concat. With an NVIDIA GPU, `cuda-build` compiles OpenCV from source.
#
# NOT REPRODUCED: that build has not been made. The CPU cells run anywhere, and pass.

cases:
  concat: {model: concat.onnx}  # x is (1, 4, 8400); p, q and s are random constants

frameworks:
  opencv:
    versions: [4.8.0, latest]
  cuda-build:
    framework: opencv
    dockerfile: ../../containers/opencv-cuda.Dockerfile
    versions: 4.8.0
    devices: cuda
    configs:
      default: {}
      no-fusion: {fusion: off}

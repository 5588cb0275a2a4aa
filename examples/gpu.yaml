# yaml-language-server: $schema=../docs/matrix.schema.json
#
# This matrix needs an NVIDIA GPU. `nox -s gpu` runs it, and checks where each cell ran.

cases:
  minilm:
    model: hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx
    shapes: {batch_size: 8, sequence_length: 128}
  conv-add:
    model: cases/conv-add-shared-branch/model.onnx
    inputs: cases/conv-add-shared-branch/inputs.npz
    expected: cases/conv-add-shared-branch/expected.npz

frameworks:
  gpu-build:
    framework: onnxruntime
    package: onnxruntime-gpu
    cases: minilm
    versions: 1.30.0
    devices: [cpu, cuda]
    configs:
      default: {}
      no-tf32: {provider_options: {use_tf32: off}}
  cpu-build:
    framework: onnxruntime
    package: onnxruntime
    cases: minilm
    versions: 1.30.0
    devices: cuda
  opencv:
    cases: conv-add
    versions: 5.0.0
    devices: [cpu, opencl]
    configs:
      default: {}
      classic: {engine: classic}

exclude:
  - {config: no-tf32, device: cpu}

known:
  - {block: cpu-build, status: fallback, reason: this build has no CUDA}
  - {block: opencv, config: default, device: opencl, status: fallback, reason: only the classic engine has OpenCL}

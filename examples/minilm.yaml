# yaml-language-server: $schema=../docs/matrix.schema.json
#
# This runs a healthy pretrained model on generated token ids. The reference is voted, and no tolerance is set.
#   infermatrix run examples/minilm.yaml

cases:
  minilm:
    model: hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx
    shapes: {batch_size: 2, sequence_length: 32}

frameworks:
  onnxruntime:
    versions: [1.16, 1.20, 1.24, 1.28, latest]
    devices: [cpu, cuda]
  openvino:
    versions: [2023.3, 2024.6, 2025.2, latest]
    devices: [cpu, gpu]
    configs:
      default: {}               # The default is bf16 on a CPU that has it.
      f32: {INFERENCE_PRECISION_HINT: f32}

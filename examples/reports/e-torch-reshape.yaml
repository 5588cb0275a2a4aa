# yaml-language-server: $schema=../../docs/matrix.schema.json
#
# A PyTorch module went through OpenVINO 2024.0's convert_model. On GPU.0 at f32, its output `a` was right
# and `b` was all zeros. It runs code: peaks.py, which is written after the report's description.
#
# NOT REPRODUCED: we had no Intel GPU. The CPU cells run anywhere, and pass. Each release gets the PyTorch
# of its day, about 3 GB; `requirements: torch==VERSION` gives them all one.

cases:
  peaks:
    module: peaks.py:Peaks
    outputs: [a, b]
    shapes: {x: [1, 4096, 4096]}  # or the reporter's way: `inputs: x.pt`
    generate: {x: {range: [0, 1]}}

frameworks:
  openvino:
    versions: [2024.0]
    devices: [cpu, gpu.0]
    configs:
      f32: {INFERENCE_PRECISION_HINT: f32}

# yaml-language-server: $schema=../../docs/matrix.schema.json
#
# A PyTorch module went through OpenVINO 2024.0's convert_model. On GPU.0 at f32, its output `a` was right
# and `b` was all zeros. This runs the code in peaks.py, which follows the report's description.
#
# NOT REPRODUCED: we had no Intel GPU. The CPU cells run anywhere, and pass. Each release gets the PyTorch
# of its release date, which takes about 3 GB. With `requirements: torch==VERSION`, they all get the same one.

cases:
  peaks:
    module: peaks.py:Peaks
    outputs: [a, b]
    shapes: {x: [1, 4096, 4096]}  # The reporter used `inputs: x.pt`, which works too.
    generate: {x: {range: [0, 1]}}

frameworks:
  openvino:
    versions: [2024.0]
    devices: [cpu, gpu.0]
    configs:
      f32: {INFERENCE_PRECISION_HINT: f32}

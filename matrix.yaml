# yaml-language-server: $schema=docs/matrix.schema.json
#
# This matrix runs real upstream bugs on the releases where they appear and where they are fixed.
# examples/cases/README.md describes each bug.
# A GPU column is `unavailable`, and downloads nothing, on a machine without that GPU.

cases:
  pad-pool:                     # It has no `expected`, so its reference is voted
    model: examples/cases/pad-avgpool-fusion/model.onnx
    inputs: examples/cases/pad-avgpool-fusion/inputs.npz
  reduce-transpose:
    model: examples/cases/reduce-transpose-dropped/model.onnx
    inputs: examples/cases/reduce-transpose-dropped/inputs.npz
    expected: examples/cases/reduce-transpose-dropped/expected.npz
  conv-add:
    model: examples/cases/conv-add-shared-branch/model.onnx
    inputs: examples/cases/conv-add-shared-branch/inputs.npz
    expected: examples/cases/conv-add-shared-branch/expected.npz
  interpolate:
    model: examples/cases/onednn-interpolate-pir/model.json
    inputs: examples/cases/onednn-interpolate-pir/inputs.npz
    expected: examples/cases/onednn-interpolate-pir/expected.npz

frameworks:
  onnxruntime:
    cases: pad-pool
    versions: [1.18.1, 1.19.0, 1.20.1, 1.21.0]
    devices: [cpu, cuda]
    configs:
      default: {}
      unoptimised: {graph_optimization_level: ORT_DISABLE_ALL}
  openvino:
    cases: reduce-transpose
    versions: [2024.4.0, 2024.5.0, 2026.5.0]
    devices: [cpu, gpu]
  opencv:
    cases: conv-add
    versions: [4.6.0, 4.7.0, 4.8.0]
    devices: [cpu, opencl]
  paddle:
    cases: interpolate
    versions: [3.2.2, 3.3.1]
    devices: [cpu, cuda]
    configs:
      default: {}
      no-onednn: {mkldnn: off}
  contained:                    # These cells are `unavailable` without a container engine.
    framework: onnxruntime
    isolation: docker
    cases: pad-pool
    versions: [1.19.0, 1.21.0]

exclude:
  - {config: unoptimised, version: [1.18, 1.21]}
  - {config: no-onednn, version: 3.2}

known:
  - {case: pad-pool, config: default, version: ">=1.19,<1.21", status: mismatch,
     reason: Pad is fused into AveragePool (onnxruntime issue 22177)}
  - {case: reduce-transpose, version: ">=2024.5,<2026.5", status: mismatch,
     reason: the Transpose after ReduceMax is dropped (openvino issue 37959)}
  - {case: conv-add, version: 4.7, status: mismatch,
     reason: Conv and Add are fused across a shared branch (opencv issue 23351)}
  - {case: interpolate, config: default, version: 3.3, status: error,
     reason: the oneDNN path can't convert an attribute (Paddle issue 77340)}

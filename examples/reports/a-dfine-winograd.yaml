# yaml-language-server: $schema=../../docs/matrix.schema.json
#
# A D-FINE detector gave one score for everything on an Intel GPU, in OpenVINO 2025.2.0's image.
# Is the Winograd flag still needed in 2025.3.0?
#
# NOT REPRODUCED: we had no Intel GPU, and could fetch neither this model nor the image. The model is a
# public export of D-FINE, and not the reporter's, so check its names.

cases:
  dfine:
    model: hf://onnx-community/dfine_m_coco-ONNX/onnx/model.onnx
    inputs:
      pixel_values: {image: ../astronaut.jpg, size: 640, layout: NCHW, scale: 1/255}
    compare:
      pred_boxes: {method: detections, format: cxcywh, scores: logits, activation: sigmoid}

frameworks:
  openvino:
    image: openvino/ubuntu22_runtime:{version}
    versions: [2025.2.0, 2025.3.0]
    devices: [cpu, gpu]
    configs:
      default: {}
      no-winograd: {GPU_DISABLE_WINOGRAD_CONVOLUTION: YES}

exclude:
  - {device: cpu, config: no-winograd}

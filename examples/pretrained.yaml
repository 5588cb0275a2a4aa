# yaml-language-server: $schema=../docs/matrix.schema.json
#
# This runs a real detector and a real classifier on a photograph, with no tolerance set.
# Make the models first, with `python examples/export_models.py`.

x-photo: &photo
  pixels:
    image: astronaut.jpg
    scale: 1/255
    mean: [0.485, 0.456, 0.406]
    std: [0.229, 0.224, 0.225]

cases:
  resnet18:
    model: models/resnet18.onnx
    inputs: *photo
  detr:
    model: models/detr.onnx
    inputs: *photo
    compare:
      boxes: {method: detections, format: cxcywh, scores: logits, activation: softmax, background: -1}

frameworks:
  onnxruntime:
    versions: [1.16, 1.20, 1.24, latest]
  openvino:
    versions: [2023.3, 2024.6, 2025.2, latest]

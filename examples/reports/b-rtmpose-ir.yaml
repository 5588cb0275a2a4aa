# yaml-language-server: $schema=../../docs/matrix.schema.json
#
# RTMPose on an Intel GPU had wrong keypoints from OpenVINO 2022.2, and failed to compile in 2023.2.
# It ran once it was converted to IR. Were its keypoints right?
#
# NOT REPRODUCED: we had no Intel GPU, and could not fetch this model. It is a public export of RTMPose,
# and not the reporter's, so check its names.

cases:
  rtmpose:
    model: hf://bukuroo/RTMPose-ONNX/rtmpose-m.onnx
    inputs:
      input:
        image: ../astronaut.jpg
        size: [256, 192]
        resize: crop
        mean: [123.675, 116.28, 103.53]
        std: [58.395, 57.12, 57.375]
    compare:
      simcc_x: {method: keypoints, y: simcc_y}

frameworks:
  openvino:
    versions: [2022.2, 2022.3, 2023.0, 2023.1, 2023.2, latest]
    devices: [cpu, gpu]
    configs:
      onnx: {}
      ir: {model_format: ir}

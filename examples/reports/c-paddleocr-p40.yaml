# yaml-language-server: $schema=../../docs/matrix.schema.json
#
# PaddleOCR was right on an RTX 3090 Ti and silently wrong on a Tesla P40, in Paddle 2.5.1 and 2.5.2's
# images. 2.4 was right on both. Run this on each machine. It runs the code in ocr_pipeline.py.
#
# NOT REPRODUCED: we had no P40, and could fetch neither the images nor PP-OCR's weights, so this script
# has never been run.

cases:
  ocr:
    script: ocr_pipeline.py:load
    requirements: paddleocr==2.7.0.3
    network: true               # PaddleOCR downloads its weights.
    inputs:
      page: {image: page.png, layout: HWC, channels: BGR}
    expected:
      text: [The same image was right, on one card and wrong on another]
    compare: text

frameworks:
  paddle:
    image: paddlepaddle/paddle:{version}-gpu-cuda11.7-cudnn8.4-trt8.4
    versions: [2.4.2, 2.5.1, 2.5.2]
    devices: [cpu, cuda]
    configs:
      default: {env: {HOME: /tmp}}

# yaml-language-server: $schema=../docs/matrix.schema.json
#
# A script case. It runs code: paddle_pipeline.py. Its small network meets a real bug in Paddle 3.3.

cases:
  pipeline:
    script: paddle_pipeline.py:load
    requirements: pillow
    files: cases/onednn-interpolate-pir
    inputs:
      photo: {image: astronaut.jpg, layout: HWC}
    compare: {text: text}

frameworks:
  paddle:
    versions: [3.2.2, 3.3.1]
    devices: [cpu, cuda]
    configs:
      default: {}
      no-onednn: {mkldnn: off}

known:
  - {config: default, version: 3.3, status: error, reason: Paddle issue 77340}

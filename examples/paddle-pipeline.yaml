# yaml-language-server: $schema=../docs/matrix.schema.json
#
# This case is a script, so it runs the code in paddle_pipeline.py. Its network hits a real bug in Paddle 3.3.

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

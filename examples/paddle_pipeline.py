"""A pipeline that prepares a photograph, runs a Paddle predictor on it, and describes the result."""

import numpy as np
from paddle import inference
from PIL import Image

MODEL = "cases/onednn-interpolate-pir/model"
SIZE = (8, 8)


def load(device, config):
    """Create the predictor, and return the function that infermatrix calls for each inference."""
    options = inference.Config(f"{MODEL}.json", f"{MODEL}.pdiparams")
    if device == "cuda":
        options.enable_use_gpu(256, 0)
    if not config.get("mkldnn", True):
        options.disable_mkldnn()
    predictor = inference.create_predictor(options)
    (name,) = predictor.get_input_names()

    def run(inputs):
        small = np.asarray(Image.fromarray(inputs["photo"]).resize(SIZE), np.float32) / 255
        pixels = np.ascontiguousarray(small.transpose(2, 0, 1)[None])
        predictor.get_input_handle(name).copy_from_cpu(pixels)
        predictor.run()
        features = predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu()
        return {"features": features, "text": f"channel {features.mean((0, 2, 3)).argmax()} is the strongest"}

    return run

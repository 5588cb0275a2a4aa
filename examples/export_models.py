"""Exports the models of pretrained.yaml to ONNX.

pip install torch torchvision timm transformers onnx
python examples/export_models.py
"""

from pathlib import Path

import timm
import torch
from transformers import DetrForObjectDetection

FOLDER = Path(__file__).parent / "models"


class Detr(torch.nn.Module):
    """Wraps DETR so that it returns plain tensors, which the exporter needs."""

    def __init__(self):
        super().__init__()
        self.detr = DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50")

    def forward(self, pixels):
        found = self.detr(pixel_values=pixels)
        return found.logits, found.pred_boxes


def export(module, name, side, outputs):
    example, names = (torch.zeros(1, 3, side, side),), {"input_names": ["pixels"], "output_names": outputs}
    torch.onnx.export(module.eval(), example, FOLDER / name, opset_version=17, dynamo=False, **names)


FOLDER.mkdir(exist_ok=True)
export(timm.create_model("resnet18.a1_in1k", pretrained=True), "resnet18.onnx", 224, ["logits"])
export(Detr(), "detr.onnx", 512, ["logits", "boxes"])

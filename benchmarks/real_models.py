"""Fetches MiniLM, distilgpt2 and ResNet-18, and saves each as ONNX at several precisions.

    pip install torch transformers safetensors scikit-image onnx onnx-ir onnxruntime
    python benchmarks/real_models.py FOLDER

For each model, FOLDER gets these files, and a file that is already there is kept:

    NAME-inputs.npz             a real sentence or photograph
    NAME-f32.onnx, NAME-f16.onnx
    NAME-int8.onnx              quantised dynamically, or for ResNet-18 statically
    NAME-int4.onnx              4-bit weights in the matrix products
    NAME-int4-int8.onnx         the same weights, with int8 arithmetic (`accuracy_level=4`)
    NAME-torch-f16.npz, NAME-torch-bf16.npz     PyTorch's outputs, computed in that type on the CPU
"""

from __future__ import annotations

import argparse
import copy
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import torch
from huggingface_hub import hf_hub_download
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.float16 import convert_float_to_float16
from safetensors.torch import load_file
from skimage import data, transform
from torch.nn import functional
from transformers import AutoModel, AutoModelForCausalLM, AutoTokenizer

Inputs = dict[str, Any]
SENTENCES = ["The quick brown fox jumps over the lazy dog, and then it runs into the woods.", "It rains."]


class Wrapped(torch.nn.Module):
    """Wraps a transformer so that it takes its inputs in order and returns one tensor."""

    def __init__(self, net: Any, names: list[str]) -> None:
        super().__init__()
        self.net, self.names = net, names

    def forward(self, *inputs: Any) -> Any:
        return self.net(**dict(zip(self.names, inputs, strict=True)))[0]


class ResNet18(torch.nn.Module):
    """ResNet-18 with timm's weights. It is written out here because timm needs torchvision."""

    def __init__(self) -> None:
        super().__init__()
        for name, tensor in load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")).items():
            self.register_buffer(name.replace(".", "_"), tensor)

    def convolve(self, x: Any, conv: str, norm: str, stride: int) -> Any:
        weight = self.get_buffer(f"{conv}_weight")
        parts = ("running_mean", "running_var", "weight", "bias")
        x = functional.conv2d(x, weight, None, stride, int(weight.shape[-1]) // 2)
        return functional.batch_norm(x, *(self.get_buffer(f"{norm}_{part}") for part in parts))

    def forward(self, x: Any) -> Any:
        x = functional.max_pool2d(self.convolve(x, "conv1", "bn1", 2).relu(), 3, 2, 1)
        for layer in range(1, 5):
            for block in range(2):
                name, stride = f"layer{layer}_{block}", 2 if layer > 1 and block == 0 else 1
                y = self.convolve(x, f"{name}_conv1", f"{name}_bn1", stride).relu()
                if stride == 2:
                    x = self.convolve(x, f"{name}_downsample_0", f"{name}_downsample_1", stride)
                x = (x + self.convolve(y, f"{name}_conv2", f"{name}_bn2", 1)).relu()
        return x.mean((2, 3)) @ self.get_buffer("fc_weight").T + self.get_buffer("fc_bias")


def minilm() -> tuple[Any, Inputs, str]:
    name = "sentence-transformers/all-MiniLM-L6-v2"
    inputs = dict(AutoTokenizer.from_pretrained(name)(SENTENCES, padding=True, return_tensors="np"))
    return Wrapped(AutoModel.from_pretrained(name), list(inputs)), inputs, "last_hidden_state"


def distilgpt2() -> tuple[Any, Inputs, str]:
    name = "distilbert/distilgpt2"
    tokens = AutoTokenizer.from_pretrained(name)(SENTENCES[:1], return_tensors="np")["input_ids"][:, :12]
    net = AutoModelForCausalLM.from_pretrained(name, use_cache=False, attn_implementation="eager")
    inputs = {"input_ids": tokens, "attention_mask": np.ones_like(tokens)}
    return Wrapped(net, list(inputs)), inputs, "logits"


def photographs(*pictures: Any) -> Any:
    """Return the pictures as a batch that is normalised for ImageNet."""
    batch = np.stack([transform.resize(each, (224, 224)) for each in pictures])
    return ((batch - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).transpose(0, 3, 1, 2).astype("f4", "C")


def resnet18() -> tuple[Any, Inputs, str]:
    return ResNet18(), {"pixels": photographs(data.chelsea(), data.coffee())}, "logits"


class Calibration(quantization.CalibrationDataReader):
    """Feeds a few photographs to the static quantiser."""

    def __init__(self) -> None:
        pairs = ((data.astronaut(), data.rocket()), (data.chelsea(), data.coffee()))
        self.batches = ({"pixels": photographs(*pair)} for pair in pairs)

    def get_next(self) -> Inputs | None:
        return next(self.batches, None)


def build(name: str, module: Any, inputs: Inputs, output: str, folder: Path) -> None:
    """Write each of the model's files that is missing."""
    tensors, full = tuple(map(torch.from_numpy, inputs.values())), folder / f"{name}-f32.onnx"

    def export(path: Path) -> None:
        if name == "minilm":
            shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), path)
            return
        names = {"input_names": list(inputs), "output_names": [output]}
        torch.onnx.export(module.eval(), tensors, path, opset_version=17, dynamo=False, **names)

    def to_f16(path: Path) -> None:
        onnx.save(convert_float_to_float16(onnx.load(full), keep_io_types=True), path)

    def to_int8(path: Path) -> None:
        if name == "minilm":
            shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"), path)
        elif name == "resnet18":
            quantization.quantize_static(full, path, Calibration(), per_channel=True, reduce_range=True)
        else:
            quantization.quantize_dynamic(full, path, per_channel=True, reduce_range=True)

    def to_int4(path: Path, accuracy_level: int | None = None) -> None:
        quantiser = MatMulNBitsQuantizer(onnx.load(full), block_size=32, accuracy_level=accuracy_level)
        quantiser.process()
        onnx.save(quantiser.model.model, path)

    def run_in(dtype: Any, path: Path) -> None:
        lowered = (each.to(dtype) if each.is_floating_point() else each for each in tensors)
        with torch.no_grad():
            np.savez(path, **{output: copy.deepcopy(module).eval().to(dtype)(*lowered).float().numpy()})

    writers: dict[str, Callable[[Path], None]] = {
        "inputs.npz": lambda path: np.savez(path, **inputs),
        "f32.onnx": export,
        "f16.onnx": to_f16,
        "int8.onnx": to_int8,
        "int4.onnx": to_int4,
        "int4-int8.onnx": lambda path: to_int4(path, accuracy_level=4),
        "torch-f16.npz": lambda path: run_in(torch.float16, path),
        "torch-bf16.npz": lambda path: run_in(torch.bfloat16, path),
    }
    for suffix, write in writers.items():
        if not (path := folder / f"{name}-{suffix}").exists():
            write(draft := path.with_name(f"draft-{path.name}"))
            print(draft.rename(path), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    for load in (minilm, resnet18, distilgpt2):
        build(load.__name__, *load(), folder)


if __name__ == "__main__":
    main()

"""The adapter for OpenVINO. It runs in the worker."""

from __future__ import annotations

import importlib
import os
import re
import sys
from typing import Any

from infermatrix.adapter import Adapter, DeviceMissing, Tensors, Unsupported, read_back, unverified
from infermatrix.values import bfloat16_names, from_bfloat16, to_bfloat16

# Importing OpenVINO starts its telemetry package if it can. With the import refused, it uses a stub.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
ov: Any = importlib.import_module("openvino")
if not hasattr(ov, "Core"):
    ov = importlib.import_module("openvino.runtime")

PRECISION_HINT = "INFERENCE_PRECISION_HINT"
# The runtime model reports these layers as f32, whatever precision their bodies run at.
LAYERS_WITH_BODIES = ("tensoriterator", "loop", "if", "condition", "lora")
SPELLINGS = {
    "true": "yes",
    "false": "no",
    "float32": "f32",
    "fp32": "f32",
    "float16": "f16",
    "fp16": "f16",
    "bfloat16": "bf16",
}


class OpenVino(Adapter):
    """Compiles a model for a device, and reads its properties back from the compiled model."""

    module = ov
    value_types = ("bfloat16",)

    @classmethod
    def version(cls) -> str:
        return str(ov.get_version())

    def load(self) -> None:
        self.core = ov.Core()
        device = self.device.upper()
        if device not in ("CPU", "AUTO") and not any(
            _is_device(d, device) for d in self.core.available_devices
        ):
            raise DeviceMissing(f"OpenVINO finds no {device}, only {', '.join(self.core.available_devices)}")
        model = self.read_model()
        self.enter_stage("compile")
        self.compiled = self._compile(model, device)
        self.request = self.compiled.create_infer_request()
        self.input_names = {name for port in self.compiled.inputs for name in port.get_names()}
        self.positions = self.output_positions()

    def read_model(self) -> Any:
        """Return the `ov.Model` to compile, converted to IR first if the config asks for that."""
        path = self.model_path
        if self.settings.get("model_format") == "ir" and self.model_format == "onnx":
            self.enter_stage("convert")
            path = _convert_to_ir(path)
            self.enter_stage("load")
        return self.core.read_model(path)

    def _compile(self, model: Any, device: str) -> Any:
        properties = {
            _property(key): str(value) for key, value in self.settings.items() if self._is_property(key)
        }
        try:
            return self.core.compile_model(model, device, properties)
        except Exception as error:
            if any(key in str(error) for key in properties):
                raise Unsupported("flag", " ".join(str(error).split())) from error
            raise

    def _is_property(self, key: str) -> bool:
        """Say whether a setting is a property of this device. Only the CPU has a thread count."""
        return key != "model_format" and (key != "threads" or self.device == "cpu")

    def output_positions(self) -> dict[str, int]:
        """Find each output's index by its name, or by its position if compiling dropped the name."""
        named = {name: i for i, port in enumerate(self.compiled.outputs) for name in port.get_names()}
        in_order = list(enumerate(self.output_names))[: len(self.compiled.outputs)]
        return {name: named.get(name, position) for position, name in in_order}

    def infer(self, inputs: Tensors) -> Tensors:
        if self.job["skip_dropped_inputs"]:
            inputs = {name: tensor for name, tensor in inputs.items() if name in self.input_names}
        halves = (name for name in bfloat16_names(self.job["input_types"]) if name in inputs)
        self.request.infer({**inputs, **{name: _bfloat16_tensor(inputs[name]) for name in halves}})
        return self.outputs()

    def outputs(self) -> Tensors:
        """Return the outputs of the last inference."""
        return {name: _array(self.request.get_output_tensor(i)) for name, i in self.positions.items()}

    def observe(self, inputs: Tensors) -> dict[str, Any]:
        listed = self._read("EXECUTION_DEVICES")
        ran_on = re.findall(r"[A-Z]+(?:\.\d+)?", str(listed)) if listed else []
        threads = self._read("INFERENCE_NUM_THREADS")
        return {
            "placement": self._placement(ran_on),
            "device_name": ", ".join(self.core.get_property(d, "FULL_DEVICE_NAME").strip() for d in ran_on),
            "precision": self._precision(),
            "threads": int(threads or 0) or None,
            "flags": [self._flag(key, value) for key, value in self.settings.items()],
        }

    def _placement(self, ran_on: list[str]) -> str:
        if not ran_on:
            # Releases before 2022.3 don't say, but then only AUTO picks another device.
            return "full" if self.device == "cpu" else "unproved"
        served = [self.device == "auto" or _is_device(name, self.device.upper()) for name in ran_on]
        return "full" if all(served) else "partial" if any(served) else "none"

    def _precision(self) -> str:
        """Return the coarsest precision in use. A small graph often stays at f32 despite the hint."""
        hint = _normal(self._read(PRECISION_HINT) or ("f32" if self.device == "cpu" else "f16"))
        try:
            infos = [node.get_rt_info() for node in self.compiled.get_runtime_model().get_ordered_ops()]
            used = {_normal(_unwrap(info["runtimePrecision"])) for info in infos}
            if any(_normal(_unwrap(info["layerType"])) in LAYERS_WITH_BODIES for info in infos):
                used.add(hint)
        except Exception:
            used = {hint}
        # Weights that are stored as f16 show up too, though nothing is computed at f16.
        used -= {"f16"} if hint in ("f32", "bf16") else set()
        return next((precision for precision in ("bf16", "f16") if precision in used), "f32")

    def _flag(self, key: str, value: Any) -> dict[str, Any]:
        if key == "model_format":
            was_converted = (value, self.model_format) == ("ir", "onnx")
            return read_back(key, value, "ir" if was_converted else self.model_format)
        if not self._is_property(key):
            return read_back(key, value, None)
        actual = self._read(_property(key))
        if actual is None or _normal(value) == "auto":
            return unverified(key, value)
        return read_back(key, value, _normal(actual), _normal(actual) == _normal(value))

    def _read(self, key: str) -> Any:
        try:
            return self.compiled.get_property(key)
        except Exception:
            return None


def _is_device(found: str, wanted: str) -> bool:
    """Say whether a device that OpenVINO lists, such as `GPU.0`, is the one that was asked for."""
    return wanted in (found, found.split(".")[0], found + ".0")


def _property(key: str) -> str:
    return "INFERENCE_NUM_THREADS" if key == "threads" else key


def _convert_to_ir(source: str) -> str:
    target = os.path.abspath("converted.xml")
    if hasattr(ov, "convert_model") and hasattr(ov, "save_model"):
        ov.save_model(ov.convert_model(source), target, compress_to_fp16=False)
    else:
        serialize = getattr(ov, "serialize", None)
        serialize = serialize or importlib.import_module("openvino.offline_transformations").serialize
        serialize(ov.Core().read_model(source), target, os.path.abspath("converted.bin"))
    return target


def _bfloat16_tensor(values: Any) -> Any:
    tensor = ov.Tensor(ov.Type.bf16, ov.Shape(list(values.shape)))
    tensor.data.view("uint16")[...] = to_bfloat16(values)
    return tensor


def _array(tensor: Any) -> Any:
    kind = tensor.get_element_type().get_type_name()
    if kind == "string":
        return tensor.str_data
    if tensor.get_element_type() == ov.Type.bf16:
        return from_bfloat16(tensor.data.view("uint16"))
    # numpy has no such types, and `.data` would pass their bits off as another.
    return None if re.match(r"f8|f4|nf4|[iu][1-7]$", kind) else tensor.data


def _unwrap(value: Any) -> Any:
    return value if isinstance(value, str) else value.value if hasattr(value, "value") else value.get()


def _normal(value: Any) -> str:
    if hasattr(value, "get_type_name"):
        value = value.get_type_name()
    text = str(getattr(value, "name", value)).lower()
    return SPELLINGS.get(text, text)


ADAPTER = OpenVino

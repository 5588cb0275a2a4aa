"""The adapter for ONNX Runtime. It runs in the worker."""

from __future__ import annotations

import functools
import importlib
import json
import os
from typing import Any, Callable

import numpy as np

from infermatrix.adapter import Adapter, Tensors, Unsupported, read_back, unverified
from infermatrix.values import bfloat16_names, unpacked

from .bfloat16 import Bfloat16Bridge, as_array
from .cuda_wheels import load_cuda_wheels

ort: Any = importlib.import_module("onnxruntime")

CPU, CUDA, TENSORRT = "CPUExecutionProvider", "CUDAExecutionProvider", "TensorrtExecutionProvider"
PROVIDERS = {
    "cpu": [CPU],
    "cuda": [CUDA, CPU],
    "tensorrt": [TENSORRT, CUDA, CPU],
    "rocm": ["ROCMExecutionProvider", CPU],
    "migraphx": ["MIGraphXExecutionProvider", CPU],
}
NOT_ATTRIBUTES = ("disabled_optimizers", "config_entries", "provider_options")
BOOLEANS = {"true": "1", "yes": "1", "on": "1", "false": "0", "no": "0", "off": "0"}
TF32_OPERATORS = ("Conv", "MatMul", "Gemm", "Attention", "Einsum", "LSTM", "GRU", "RNN", "TRTKernel")
NO_OPTIONAL_SEQUENCE = "missing type information needed to construct the ORT tensor"
ONE_RELU = bytes.fromhex(
    "08073a330a0c0a0178120179220452656c751201675a0f0a0178120a0a08080112040a"
    "020801620f0a0179120a0a08080112040a02080142040a00100d"
)
"""A serialised model of one Relu node. The worker has no onnx package to build it with."""


class OnnxRuntime(Adapter):
    """Runs a model in an InferenceSession, and finds each node's provider from a profile."""

    module = ort
    value_types = ("bfloat16", "sequence", "map", "optional")

    @classmethod
    def preload(cls) -> None:
        """Make one session, since the first registers every kernel and takes longer than a small job."""
        ort.disable_telemetry_events()
        options = ort.SessionOptions()
        options.intra_op_num_threads = 1
        ort.InferenceSession(ONE_RELU, options, [CPU]).run(None, {"x": np.zeros(1, np.float32)})

    def load(self) -> None:
        ort.disable_telemetry_events()
        if CUDA in PROVIDERS[self.device]:
            load_cuda_wheels(os.path.dirname(os.path.dirname(ort.__file__)))
        self.provider = PROVIDERS[self.device][0]
        self.attributes = {key: value for key, value in self.settings.items() if key not in NOT_ATTRIBUTES}
        self.session = self._create_session(self._options())
        self.bfloat16_inputs = bfloat16_names(self.job["input_types"])
        self.returns_bfloat16 = bool(bfloat16_names(self.job["output_types"]))
        if self.bfloat16_inputs or self.returns_bfloat16:
            self.bridge = Bfloat16Bridge(ort)

    def _options(self) -> Any:
        options = ort.SessionOptions()
        for key, value in self.attributes.items():
            try:
                setattr(options, _attribute(key), _typed_like(getattr(options, _attribute(key)), value))
            except (AttributeError, KeyError, TypeError, ValueError) as error:
                raise Unsupported("flag", f"SessionOptions rejects {key}={value}: {error}") from error
        for key, value in self.settings.get("config_entries", {}).items():
            options.add_session_config_entry(key, value)
        return options

    def _create_session(self, options: Any) -> Any:
        providers = PROVIDERS[self.device]
        # Without the next two precautions, Python retries on the CPU after any error on the GPU.
        keywords: dict[str, Any] = {"enable_fallback": 0}
        if self.settings.get("disabled_optimizers"):
            keywords["disabled_optimizers"] = set(self.settings["disabled_optimizers"])
        if self.settings.get("config_entries", {}).get("session.disable_cpu_ep_fallback") == "1":
            providers = providers[:-1] or providers
        provider_options = [self.settings.get("provider_options", {})] + [{}] * (len(providers) - 1)
        session = ort.InferenceSession(self.model_path, options, providers, provider_options, **keywords)
        session.disable_fallback()
        return session

    def infer(self, inputs: Tensors) -> Tensors:
        feed = self._feed(inputs)
        if self.returns_bfloat16:
            return self._infer_bfloat16(feed)
        try:
            return dict(zip(self.output_names, self.session.run(self.output_names, feed)))
        except RuntimeError as error:
            if self.job["input_types"] and NO_OPTIONAL_SEQUENCE in str(error):
                raise Unsupported("format", "the Python API can't take an optional sequence") from error
            raise

    def _infer_bfloat16(self, feed: Tensors) -> Tensors:
        # Only one call can return bfloat16, and only the other can convert a sequence or a map.
        others = [name for name, each in self.job["output_types"].items() if each["containers"]]
        tensors = [name for name in self.output_names if name not in others]
        values = self.session.run_with_ort_values(tensors, self.bridge.as_values(feed))
        outputs = dict(zip(tensors, map(as_array, values)))
        outputs.update(zip(others, self.session.run(others, feed) if others else ()))
        return {name: outputs[name] for name in self.output_names}

    def bare_call(self, inputs: Tensors) -> Callable[[], object]:
        feed = self._feed(inputs)
        if self.returns_bfloat16:
            values = self.bridge.as_values(feed)
            return functools.partial(self.session.run_with_ort_values, self.output_names, values)
        return functools.partial(self.session.run, self.output_names, feed)

    def _feed(self, inputs: Tensors) -> Tensors:
        halves = {name: self.bridge.value_of(inputs[name]) for name in self.bfloat16_inputs if name in inputs}
        return {**unpacked(inputs, self.job["input_types"]), **halves}

    def observe(self, inputs: Tensors) -> dict[str, Any]:
        options = self.session.get_session_options()
        active = self.session.get_provider_options().get(self.provider, {})
        flags = self._flags(options, active)
        seen: dict[str, Any] = {"threads": options.intra_op_num_threads or None, "flags": flags}
        if self.provider not in self.session.get_providers():
            return dict(seen, placement="none")
        if self.device == "cpu":
            return dict(seen, placement="full")
        nodes = self._profile(inputs)
        on_device = [operator for _, operator, provider in nodes if provider == self.provider]
        elsewhere = [f"{name} ({operator})" for name, operator, provider in nodes if provider == CPU]
        if not nodes:
            seen["placement"] = "unproved"
        elif not on_device:
            seen["placement"] = "none"
        else:
            seen["placement"] = "full" if len(on_device) == len(nodes) else "partial"
        return dict(seen, cpu_nodes=elsewhere, precision=self._precision(active, on_device))

    def _profile(self, inputs: Tensors) -> list[tuple[str, str, str]]:
        """Return each node's name, operator and provider, from a second session with the same options."""
        del self.session
        options = self._options()
        options.enable_profiling = True
        self.session = self._create_session(options)
        self.infer(inputs)
        with open(self.session.end_profiling(), encoding="utf-8") as file:
            events = [event for event in json.load(file) if "provider" in event.get("args", {})]
        nodes = [
            (event["name"].replace("_kernel_time", ""), event["args"]["op_name"], event["args"]["provider"])
            for event in events
        ]
        return [node for node in dict.fromkeys(nodes) if not node[1].startswith("Memcpy")]

    def _precision(self, active: dict[str, str], operators: list[str]) -> str:
        for precision, option in (("bf16", "trt_bf16_enable"), ("f16", "trt_fp16_enable")):
            if _normal(active.get(option, "0")) == "1":
                return precision
        allowed = active.get("use_tf32", "1") == "1" and os.environ.get("NVIDIA_TF32_OVERRIDE") != "0"
        used = any(part in operator for operator in operators for part in TF32_OPERATORS)
        return "tf32" if CUDA in PROVIDERS[self.device] and allowed and used else "f32"

    def _flags(self, options: Any, active: dict[str, str]) -> list[dict[str, Any]]:
        flags = []
        for key, value in self.attributes.items():
            actual = getattr(options, _attribute(key))
            shown = getattr(actual, "name", actual)
            is_idle = key == "inter_op_num_threads" and options.execution_mode.name == "ORT_SEQUENTIAL"
            flags.append(read_back(key, value, shown, actual == _typed_like(actual, value) and not is_idle))
        for key, value in self.settings.get("provider_options", {}).items():
            name = "provider_options." + key
            if key in active:
                flags.append(read_back(name, value, active[key], _normal(active[key]) == _normal(value)))
            else:
                # A GPU provider rejects an unknown option, but does not list every known one.
                flags.append(unverified(name, value) if active else read_back(name, value, None))
        # Any entry and any optimiser name is accepted and echoed, known or not.
        for key, value in self.settings.get("config_entries", {}).items():
            flags.append(unverified("config_entries." + key, value))
        if "disabled_optimizers" in self.settings:
            flags.append(unverified("disabled_optimizers", self.settings["disabled_optimizers"]))
        return flags


def _attribute(key: str) -> str:
    return "intra_op_num_threads" if key == "threads" else key


def _normal(value: Any) -> str:
    text = str(value).lower()
    return BOOLEANS.get(text, text)


def _typed_like(current: Any, value: Any) -> Any:
    """Convert the matrix's text to the type of an attribute's current value."""
    if hasattr(type(current), "__members__"):
        return type(current).__members__[str(value).upper()]
    if isinstance(current, bool):
        return {"1": True, "0": False}[_normal(value)]
    return int(value) if isinstance(current, int) else value


ADAPTER = OnnxRuntime

"""The adapter for OpenCV's DNN module. It runs in the worker."""

from __future__ import annotations

import importlib
import re
from typing import Any

import numpy as np

from infermatrix.adapter import (
    Adapter,
    DeviceMissing,
    Tensors,
    Unsupported,
    job_log,
    read_back,
    unverified,
    version_tuple,
)

cv2: Any = importlib.import_module("cv2")

TARGETS = {
    "opencl": ("DNN_BACKEND_OPENCV", "DNN_TARGET_OPENCL"),
    "opencl_fp16": ("DNN_BACKEND_OPENCV", "DNN_TARGET_OPENCL_FP16"),
    "cuda": ("DNN_BACKEND_CUDA", "DNN_TARGET_CUDA"),
    "cuda_fp16": ("DNN_BACKEND_CUDA", "DNN_TARGET_CUDA_FP16"),
}
SWITCHES = {"fusion": "enableFusion", "winograd": "enableWinograd"}
WHOLE_FALLBACK = re.compile(r"switching to CPU|not supported by the new graph engine", re.IGNORECASE)
LAYER_FALLBACK = re.compile(r'"([^"]+)" of type (\S+) will fallback to the CPU')
LOG_LEVEL_INFO = 4


class _Mat(np.ndarray):
    """Stands in for `cv2.Mat`, which a build that is only a `cv2*.so` lacks."""

    wrap_channels = False


def _as_blob(tensor: Any) -> Any:
    """Mark a 3-D array as a tensor. Up to 4.10, a plain one is taken for an image with channels last."""
    if tensor.ndim != 3:
        return tensor
    if hasattr(cv2, "Mat"):
        return cv2.Mat(tensor, wrap_channels=False)
    if not hasattr(cv2, "_registerMatType"):
        raise Unsupported("format", f"OpenCV {cv2.__version__} can't take a 3-D input from Python")
    cv2._registerMatType(_Mat)
    return tensor.view(_Mat)


class OpenCv(Adapter):
    """Runs a model in a `cv2.dnn.Net`, and finds where it ran from the net's dump and the log."""

    module = cv2

    def load(self) -> None:
        if "threads" in self.settings:
            cv2.setNumThreads(self.settings["threads"])
        self.net = cv2.dnn.readNetFromONNX(self.model_path, **self._engine_argument())
        for key, method in SWITCHES.items():
            if key in self.settings:
                if not hasattr(self.net, method):
                    raise Unsupported("flag", f"OpenCV {cv2.__version__} has no {method}")
                getattr(self.net, method)(self.settings[key])
        if self.device != "cpu":
            self._choose_target()

    def _engine_argument(self) -> dict[str, int]:
        if "engine" not in self.settings:
            return {}
        # The engine is looked up by name, because 5.0 and 5.1 give the same numbers to different engines.
        name = "ENGINE_" + self.settings["engine"].upper()
        if not hasattr(cv2.dnn, name):
            raise Unsupported("flag", f"OpenCV {cv2.__version__} has no {name}")
        return {"engine": getattr(cv2.dnn, name)}

    def _choose_target(self) -> None:
        backend, target = (getattr(cv2.dnn, name) for name in TARGETS[self.device])
        if self.device.startswith("opencl") and not cv2.ocl.haveOpenCL():
            raise DeviceMissing("OpenCV finds no OpenCL runtime")
        if self.device.startswith("cuda"):
            if cv2.dnn.DNN_TARGET_CUDA not in list(cv2.dnn.getAvailableTargets(backend)):
                raise DeviceMissing("this build of OpenCV has no CUDA, or finds no card that it can use")
            # A layer that falls back is logged only at this level.
            logging = cv2 if hasattr(cv2, "setLogLevel") else cv2.utils.logging
            logging.setLogLevel(LOG_LEVEL_INFO)
        self.net.setPreferableBackend(backend)
        self.net.setPreferableTarget(target)

    def infer(self, inputs: Tensors) -> Tensors:
        for name, tensor in inputs.items():
            self.net.setInput(_as_blob(tensor), name)
        return dict(zip(self.output_names, self.net.forward(self.output_names)))

    def observe(self, inputs: Tensors) -> dict[str, Any]:
        is_4x = version_tuple(cv2.__version__) < (5,)
        flags = self._flags()
        seen: dict[str, Any] = {
            "placement": "full",
            "threads": cv2.getNumThreads(),
            "flags": flags,
            "min_rank": 2 if is_4x else 1,
            "keeps_dtypes": False,
        }
        if self.device != "cpu":
            seen.update(self._observe_gpu())
        # A card that OpenCV does not trust with f16 gets f32, sometimes with no warning.
        if self.device.endswith("fp16") and seen.get("precision", "f16") != "f16":
            flags.append(read_back("precision", "f16", seen["precision"]))
        return seen

    def _layer_targets(self) -> set[str]:
        """Return the targets that the net's dump names. Only the classic engine's dump names any."""
        return set(re.findall(r"\\[ln](?:OCV|CUDA)/(\w+)", self.net.dump()))

    def _observe_gpu(self) -> dict[str, Any]:
        log, targets = job_log(), self._layer_targets()
        fell_back = sorted({f"{name} ({kind})" for name, kind in LAYER_FALLBACK.findall(log)})
        if WHOLE_FALLBACK.search(log) or targets == {"CPU"}:
            return {"placement": "none"}
        seen: dict[str, Any] = {"cpu_nodes": fell_back, "precision": "f32"}
        if any("FP16" in target for target in targets) or (not targets and self.device.endswith("fp16")):
            seen["precision"] = "f16"
        elif self.device.startswith("cuda"):
            seen["precision"] = "tf32"
        if self.device.startswith("opencl"):
            card = cv2.ocl.Device.getDefault()
            if not cv2.ocl.useOpenCL() or not card.type() & cv2.ocl.Device_TYPE_GPU:
                return {"placement": "none"}
            seen["device_name"] = card.name()
            # A layer whose kernel fails to build runs on the CPU, and the dump does not show it.
            if "OpenCL program build log" in log or "Failed to compile kernel" in log:
                return dict(seen, placement="unproved")
        if not targets:
            return dict(seen, placement="unproved")
        return dict(seen, placement="partial" if fell_back or "CPU" in targets else "full")

    def _flags(self) -> list[dict[str, Any]]:
        flags = [unverified(key, self.settings[key]) for key in SWITCHES if key in self.settings]
        if "threads" in self.settings:
            flags.append(read_back("threads", self.settings["threads"], cv2.getNumThreads()))
        if "engine" in self.settings:
            wanted = self.settings["engine"]
            actual = "classic" if self._layer_targets() else "new"
            if "Falling back to ENGINE" in job_log():
                flags.append(read_back("engine", wanted, actual, took_effect=False))
            elif wanted == "ort":
                flags.append(unverified("engine", wanted))
            else:
                agrees = wanted == "auto" or (wanted == "classic") == (actual == "classic")
                flags.append(read_back("engine", wanted, actual, agrees))
        return flags


ADAPTER = OpenCv

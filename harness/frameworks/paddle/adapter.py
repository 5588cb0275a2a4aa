"""The adapter for Paddle Inference. It runs in the worker."""

from __future__ import annotations

import importlib
import re
from typing import Any

from infermatrix.adapter import Adapter, Tensors, Unsupported, job_log, read_back, unverified, version_tuple

# Paddle carries a zlib of its own, and 2.6 segfaults later unless the real one was loaded first.
importlib.import_module("zlib")
paddle: Any = importlib.import_module("paddle")
inference: Any = importlib.import_module("paddle.inference")

GPU_POOL_MB = 256
PASS_THAT_RAN = re.compile(r"Running (P?IR) pass \[(\w+)\]")


class Paddle(Adapter):
    """Runs a model in a predictor, and reads its flags back from the passes that the log names."""

    module = paddle

    def load(self) -> None:
        # A build from source calls itself 0.0.0.
        if self.model_format == "pir" and (1,) <= version_tuple(paddle.__version__) < (3,):
            raise Unsupported("format", f"Paddle {paddle.__version__} predates the .json model format")
        weights = self.weight_paths
        self.config = config = inference.Config(self.model_path, weights[0] if weights else "")
        if self.device == "cuda":
            config.enable_use_gpu(GPU_POOL_MB, 0)
        if "threads" in self.settings:
            config.set_cpu_math_library_num_threads(self.settings["threads"])
        if "ir_optim" in self.settings:
            config.switch_ir_optim(self.settings["ir_optim"])
        if "mkldnn" in self.settings:
            self._switch_mkldnn(self.settings["mkldnn"])
        self.passes_before = set(config.pass_builder().all_passes())
        for name in self.settings.get("delete_passes", []):
            config.delete_pass(name)
        self.on_gpu, self.threads = config.use_gpu(), config.cpu_math_library_num_threads()
        self.predictor = inference.create_predictor(config)

    def _switch_mkldnn(self, wanted: bool) -> None:
        # Before 2.6 it is off by default, and there is no method to turn it off.
        for name in ("onednn", "mkldnn"):
            method = ("enable_" if wanted else "disable_") + name
            if hasattr(self.config, method):
                getattr(self.config, method)()
                return

    def infer(self, inputs: Tensors) -> Tensors:
        for name, tensor in inputs.items():
            handle = self.predictor.get_input_handle(name)
            handle.reshape(list(tensor.shape))
            handle.copy_from_cpu(tensor)
        self.predictor.run()
        # Paddle makes up its output names, and passes rename them, so they are matched by position.
        handles = map(self.predictor.get_output_handle, self.predictor.get_output_names())
        return {name: handle.copy_to_cpu() for name, handle in zip(self.output_names, handles)}

    def observe(self, inputs: Tensors) -> dict[str, Any]:
        placement = "full"
        if self.device == "cuda":
            # Paddle does not say where each operator ran.
            placement = "unproved" if self.on_gpu else "none"
        return {
            "placement": placement,
            "precision": "tf32" if self.on_gpu else "f32",
            "threads": self.threads,
            "flags": self._flags(),
            "min_rank": 1 if version_tuple(paddle.__version__) < (2, 6) else 0,
        }

    def _flags(self) -> list[dict[str, Any]]:
        logged = PASS_THAT_RAN.findall(job_log())
        ran = {name for _, name in logged}
        uses_pir = self.model_format == "pir" or any(kind == "PIR" for kind, _ in logged)
        # The config's getters only repeat what was set. A PIR program's passes run whatever `ir_optim`
        # says, and without the placement pass no operator is given to oneDNN.
        actual = {
            "threads": self.threads,
            "mkldnn": any(re.fullmatch("(mkl|one)dnn_placement_pass", name) for name in ran),
            "ir_optim": uses_pir or any("fuse" in name for name in ran),
        }
        flags = [read_back(key, self.settings[key], actual[key]) for key in actual if key in self.settings]
        for name in self.settings.get("delete_passes", []):
            if name in ran:
                flags.append(read_back("delete_passes", name, "still ran"))
            elif uses_pir:
                flags.append(unverified("delete_passes", name))
            else:
                known = name in self.passes_before and bool(ran)
                flags.append(
                    read_back("delete_passes", name, "deleted" if known else "not among those to run", known)
                )
        return flags


ADAPTER = Paddle

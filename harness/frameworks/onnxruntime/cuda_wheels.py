"""Loads the libraries in NVIDIA's wheels, which lie where the dynamic loader does not look."""

from __future__ import annotations

import ctypes
import glob
import os

# Each library comes after those that it links to.
LIBRARIES = ("cudart", "nvJitLink", "nvrtc", "cublasLt", "cublas", "cufft", "curand", "cudnn", "cudnn_*")


def load_cuda_wheels(site_packages: str) -> None:
    """Load each library by its path, so that a later request for it by name finds it."""
    folders = os.path.join(glob.escape(site_packages), "nvidia", "*", "lib")
    waiting = [path for name in LIBRARIES for path in sorted(glob.glob(f"{folders}/lib{name}.so.*"))]
    # Two rounds are needed, because cuDNN's parts link to each other in no fixed order.
    for _ in range(2):
        waiting = [path for path in waiting if not _load(path)]


def _load(path: str) -> bool:
    try:
        ctypes.CDLL(path)
    except OSError:
        return False
    return True

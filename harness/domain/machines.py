"""Telling machines apart by what can change a result, and not by their names."""

from __future__ import annotations

from harness.domain.results import HostInfo
from harness.hashing import hash_values


def machine_key(host: HostInfo) -> str:
    cards = [(gpu.name, gpu.driver) for gpu in host.gpus]
    return hash_values(host.cpu, sorted(host.cpu_features), host.cores, cards)[:8]

"""A matrix file expands into the cells that it describes."""

import json
import logging

import jsonschema
import pytest
import yaml
from fixed_releases import plan_of
from project import ROOT

from harness.frameworks import FRAMEWORKS
from harness.matrix.schema import json_schema

ONE_CASE = "cases: {m: m.onnx}\n"
FULL = """\
cases:
  pad-pool:
    model: cases/pad pool é.onnx
    inputs: cases/in.npz
    expected: cases/out.npz
    tolerance: {rtol: 1e-3, atol: 1e-4}
frameworks:
  onnxruntime:
    versions: [1.18.1, 1.20, latest]
    devices: [cpu, cuda]
    configs:
      default: {}
      unoptimised: {graph_optimization_level: ORT_DISABLE_ALL}
  official-image:
    framework: openvino
    image: openvino/ubuntu22_runtime:{version}
    versions: [2025.2.0, 2025.3.0]
    devices: [cpu, gpu]
    configs:
      default: {}
      no-winograd: {GPU_DISABLE_WINOGRAD_CONVOLUTION: YES}
exclude:
  - {framework: openvino, device: cpu, config: no-winograd}
known:
  - {case: pad-pool, block: onnxruntime, config: default, version: ">=1.19,<1.21",
     status: mismatch, reason: Pad fusion}
"""


def test_a_full_matrix_expands_as_written(tmp_path):
    plan = plan_of(tmp_path, FULL)
    assert len(plan.cells) == 12 + 6
    assert plan.cases["pad-pool"].model == str(tmp_path / "cases/pad pool é.onnx")
    assert plan.cases["pad-pool"].tolerance.atol == 1e-4
    assert {(c.package, c.version) for c in plan.cells if c.requested == "1.20"} == {
        ("onnxruntime", "1.20.1"),
        ("onnxruntime-gpu", "1.20.2"),
    }
    flagged = [cell for cell in plan.cells if cell.config == "no-winograd"]
    assert [(c.device, c.settings) for c in flagged] == [
        ("gpu", {"GPU_DISABLE_WINOGRAD_CONVOLUTION": "YES"})
    ] * 2
    covered = [cell for cell in plan.cells if plan.known[0].covers(cell, "mismatch")]
    assert [cell.version for cell in covered] == ["1.20.1", "1.20.2"]
    assert not plan.known[0].covers(covered[0], "crash")


@pytest.mark.parametrize(
    "saved",
    [
        FULL.replace("\n", "\r\n").encode(),
        FULL.encode("utf-8-sig"),
        FULL.encode("utf-16"),
        FULL.replace("  ", "\xa0\xa0").encode(),
        ("---\n" + FULL.replace("[cpu, gpu]", "CPU, GPU") + "...\n").encode(),
    ],
)
def test_the_way_a_file_is_saved_changes_nothing(tmp_path, saved):
    assert plan_of(tmp_path, saved).cells == plan_of(tmp_path, FULL).cells


@pytest.mark.parametrize(
    ("framework", "typed", "expected"),
    [
        ("onnxruntime", "1.20", ["1.20.1"]),
        ("onnxruntime", "1.2", ["1.2.0"]),
        ("onnxruntime", "1.20.0", ["1.20.0"]),
        ("onnxruntime", "[1.21.0, latest, 1.21]", ["1.21.0"]),
        ("onnxruntime", "1.22.0rc1", ["1.22.0rc1"]),
        ("onnxruntime", '">=1.19,<1.20.1"', ["1.19.0", "1.19.2", "1.20.0"]),
        ("onnxruntime", '"<1.18.1"', ["1.15.0", "1.18.0"]),
        ("onnxruntime", "1.19.*", ["1.19.2"]),
        ("opencv", "4.10", ["4.10.0.84"]),
        ("opencv", "4.8.0", ["4.8.0.76"]),
        ("opencv", "4.8.0.74", ["4.8.0.74"]),
        ("opencv", '"<=4.8.0"', ["4.8.0.76"]),
        ("opencv", "all", ["4.8.0.76", "4.8.1.78", "4.10.0.82", "4.10.0.84"]),
    ],
)
def test_versions(tmp_path, framework, typed, expected):
    plan = plan_of(tmp_path, f"{ONE_CASE}frameworks:\n  {framework}:\n    versions: {typed}")
    assert [cell.version for cell in plan.cells] == expected


def test_pre_lets_latest_be_a_pre_release(tmp_path):
    assert (
        plan_of(tmp_path, ONE_CASE + "frameworks: {onnxruntime: {pre: yes}}").cells[0].version == "1.22.0rc1"
    )


def test_a_release_that_only_another_package_has_is_unavailable_and_not_bad_input(tmp_path):
    (cell,) = plan_of(tmp_path, ONE_CASE + "frameworks: {paddle: {versions: 2.5.2}}").cells
    assert cell.version is None
    assert "package: paddlepaddle-gpu" in cell.environment.reason


def test_config_values_reach_each_framework_in_its_own_spelling(tmp_path):
    text = """
    cases: {m: m.onnx}
    x-common: &common {threads: 2, env: {A: off, B: 1.20}}
    frameworks:
      opencv: {configs: {off: {<<: *common, fusion: off, winograd: YES, engine: CLASSIC}}}
      openvino: {configs: {c: {PERF_COUNT: true, NUM_STREAMS: 1}}}
      onnxruntime:
        configs:
          c: {<<: *common, threads: 1, disabled_optimizers: Pad_Fusion, provider_options: {use_tf32: off}}
    """
    opencv, openvino, onnxruntime = plan_of(tmp_path, text).cells
    variables = {"A": "off", "B": "1.20"}
    assert opencv.config == "off"
    assert opencv.settings == {
        "threads": 2,
        "env": variables,
        "fusion": False,
        "winograd": True,
        "engine": "classic",
    }
    assert openvino.settings == {"PERF_COUNT": "YES", "NUM_STREAMS": "1"}
    assert onnxruntime.settings == {
        "threads": 1,
        "env": variables,
        "disabled_optimizers": ["Pad_Fusion"],
        "provider_options": {"use_tf32": "0"},
    }


def test_include_adds_single_cells_after_exclude(tmp_path):
    text = """
    cases: {m: m.onnx}
    frameworks: {onnxruntime: {versions: [1.19.0, 1.19.2, 1.21], configs: {default: , one: {threads: 1}}}}
    exclude: [{version: 1.19}, {version: latest, config: one}]
    include:
      - {version: 1.19.0, config: one}
      - {block: onnxruntime, version: 1.18, device: CUDA}
      - {framework: openvino, version: 2025.2}
    """
    assert [cell.id for cell in plan_of(tmp_path, text).cells] == [
        "m/onnxruntime/1.18.1/cuda/default",
        "m/onnxruntime/1.19.0/cpu/one",
        "m/onnxruntime/1.21.0/cpu/default",
        "m/openvino/2025.2.0/cpu/default",
    ]


def test_an_entry_that_matches_no_cell_is_pointed_out(tmp_path):
    text = "frameworks: {onnxruntime: {devices: [cpu, cuda]}}\nexclude: {device: gpu}\nknown: {version: 1.2}"
    warnings = plan_of(tmp_path, ONE_CASE + text).warnings
    assert [each.rpartition(":")[0][-1] for each in warnings] == ["3", "4"]
    assert plan_of(tmp_path, FULL).warnings == ()


def test_only_takes_any_value_of_a_key_and_every_key(tmp_path):
    only = ["version=1.18", "version=latest", "device=CPU", "config=default"]
    assert [cell.version for cell in plan_of(tmp_path, FULL, only).cells] == ["1.18.1", "1.21.0"]
    assert {cell.block for cell in plan_of(tmp_path, FULL, ["framework=openvino"]).cells} == {
        "official-image"
    }


def test_the_published_schema_is_current_and_fits_real_matrices():
    schema = json.loads((ROOT / "docs" / "matrix.schema.json").read_bytes())
    assert schema == json_schema(), "run: infermatrix schema > docs/matrix.schema.json"
    shipped = [path.read_text() for path in (ROOT / "matrix.yaml", *(ROOT / "examples").glob("*.yaml"))]
    for text in (FULL, *shipped):
        jsonschema.validate(yaml.safe_load(text), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(yaml.safe_load(FULL.replace("devices", "devises")), schema)


def test_the_schema_allows_a_framework_from_a_plugin():
    matrix = {"cases": {"m": "m.onnx"}, "frameworks": {"mine": {"framework": "not-built-in"}}}
    assert jsonschema.Draft202012Validator(json_schema()).is_valid(matrix)


@pytest.mark.parametrize("typed", ["4g", "4G", "4gb", "4GiB", "4 g", "4096m", "4294967296"])
def test_memory_is_in_binary_units(tmp_path, typed):
    text = f"{ONE_CASE}isolation: docker\nmemory: {typed}\nframeworks: {{onnxruntime: }}"
    assert plan_of(tmp_path, text).cells[0].environment.sandbox.memory_bytes == 4 << 30


def test_each_requested_version_is_logged_once_with_its_releases(tmp_path, caplog):
    block = "{versions: 1.20, devices: [cpu, cuda, tensorrt], configs: {a: , b: }}"
    with caplog.at_level(logging.INFO, "infermatrix"):
        plan_of(tmp_path, f"{ONE_CASE}frameworks: {{onnxruntime: {block}}}")
    assert caplog.messages == [
        "resolved version 1.20 of the block onnxruntime to onnxruntime 1.20.1, onnxruntime-gpu 1.20.2"
    ]


def test_a_matrix_of_built_in_frameworks_does_not_search_for_plugins(tmp_path, monkeypatch):
    monkeypatch.setattr(FRAMEWORKS, "_plugins", lambda: pytest.fail("plugins were searched for"))
    assert len(plan_of(tmp_path, FULL, ["device=cpu"]).cells) == 8

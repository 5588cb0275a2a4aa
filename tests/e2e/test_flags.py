"""A flag that had no effect is never reported as applied."""

from project import case, smoke_case

SPY = "import os, sys; print(os.environ['WHO'], os.environ['ORT_DISABLE_TELEMETRY'], file=sys.stderr)"


def states(project, model, framework, version, configs):
    """Return the state of each config's one flag, or the status of a cell that did not run."""
    project.matrix({"m": model}, {framework: {"versions": version, "configs": configs}})
    cells = project.run().by("config")
    return {
        name: cell["flags"][0]["state"] if cell["flags"] else cell["status"] for name, cell in cells.items()
    }


def check(project, model, framework, version, expectations):
    configs = {str(number): config for number, (config, _) in enumerate(expectations)}
    found = states(project, model, framework, version, configs)
    assert list(zip(configs.values(), found.values(), strict=True)) == expectations


def test_onnxruntime(project):
    expectations = [
        ({"threads": 2}, "applied"),
        ({"graph_optimization_level": "basic"}, "applied"),
        ({"graph_optimization_level": "ORT_ENABLE_LAYOUT"}, "unsupported"),
        ({"enable_mem_pattern": "off"}, "applied"),
        ({"execution_mode": "ORT_PARALLEL"}, "applied"),
        ({"inter_op_num_threads": 2}, "ignored"),
        ({"no_such_option": 1}, "unsupported"),
        ({"disabled_optimizers": ["NoSuchPass"]}, "unverified"),
        ({"config_entries": {"session.no_such_entry": 1}}, "unverified"),
        ({"provider_options": {"use_tf32": 0}}, "ignored"),
        ({"env": {"ANYTHING": "1"}}, "unverified"),
    ]
    check(project, smoke_case(), "onnxruntime", "1.19.0", expectations)
    assert "'provider_options.use_tf32: 0' did not take effect" in " ".join(
        project.command("report").out.split()
    )


def test_a_disabled_optimiser_really_is_off(project):
    configs = {"default": {}, "disabled": {"disabled_optimizers": "Pad_Fusion"}}
    project.matrix(
        {"m": case("pad-avgpool-fusion")}, {"onnxruntime": {"versions": "1.19.0", "configs": configs}}
    )
    assert project.run().statuses("config") == {"default": "mismatch", "disabled": "pass"}


def test_openvino(project):
    expectations = [
        ({"threads": 1}, "applied"),
        ({"threads": 9999}, "ignored"),
        ({"INFERENCE_PRECISION_HINT": "f32"}, "applied"),
        ({"PERF_COUNT": True}, "applied"),
        ({"PERFORMANCE_HINT": "THROUGHPUT"}, "applied"),
        ({"SNIPPETS_MODE": "DISABLE"}, "unverified"),
        ({"GPU_DISABLE_WINOGRAD_CONVOLUTION": "YES"}, "unsupported"),
    ]
    check(project, smoke_case(), "openvino", "2024.5", expectations)


def test_opencv(project):
    old = [
        ({"fusion": False}, "unverified"),
        ({"winograd": False}, "unsupported"),
        ({"engine": "new"}, "unsupported"),
    ]
    check(project, smoke_case(), "opencv", "4.6", old)
    new = [({"threads": 1}, "applied"), ({"engine": "opencv"}, "applied"), ({"engine": "ort"}, "ignored")]
    check(project, smoke_case(), "opencv", "5.1", new)
    check(
        project,
        smoke_case(),
        "opencv",
        "5.0",
        [({"engine": "classic"}, "applied"), ({"engine": "new"}, "applied")],
    )


def test_paddle(project):
    legacy = [
        ({"ir_optim": False}, "applied"),
        ({"mkldnn": False}, "applied"),
        ({"mkldnn": True}, "applied"),
        ({"delete_passes": "conv_bn_fuse_pass"}, "applied"),
        ({"delete_passes": "no_such_pass"}, "ignored"),
    ]
    check(project, smoke_case("pdmodel"), "paddle", "3.2.2", legacy)
    both = {"c": {"mkldnn": True, "ir_optim": False}}
    assert states(project, smoke_case("pdmodel"), "paddle", "3.2.2", both) == {"c": "ignored"}
    check(project, case("onednn-interpolate-pir"), "paddle", "3.2.2", [({"ir_optim": False}, "ignored")])


def test_each_set_of_variables_is_in_place_before_the_import(project):
    project.variables["ORT_DISABLE_TELEMETRY"] = "0"
    spy = {"PYTHONPATH": str(project.folder / "spy")}
    project.write("spy/sitecustomize.py", SPY)
    configs = {who: {"env": {"WHO": who, **spy}} for who in ("first", "second")}
    project.matrix({"m": smoke_case()}, {"onnxruntime": {"versions": "1.19.0", "configs": configs}})
    finished = project.run()
    logs = [(finished.folder_of(cell) / "log.txt").read_text() for cell in finished.cells]
    assert logs == ["first 1\n", "second 1\n"]

"""The tables and findings of a run of several machines."""

import re
from pathlib import Path

import pytest
from other_machines import BROKEN, BROKEN_ON_CUDA, in_environment

from harness.report.machine_labels import machines_named
from harness.store.reader import read_run

pytest_plugins = ["machine_fixtures"]

P40, RTX = "Tesla P40", "RTX 3090 Ti"


def table(finished):
    lines = [line for line in finished.out.splitlines() if line.startswith("|")]
    headers, _, *rows = ([text.strip() for text in line.strip("|").split("|")] for line in lines)
    return headers, rows


def columns(machines, *runs):
    return table(machines.command("merge", "--format", "markdown", *runs))[0][2:]


def test_one_machine_keeps_its_plain_table_when_merged(machines):
    plain = machines.command("report", machines.base_run, "--format", "markdown")
    assert table(plain)[0] == ["version", "config", "cpu", "cuda"]
    assert table(machines.command("merge", machines.base_run, "--format", "markdown")) == table(plain)


def test_columns_say_no_more_than_tells_them_apart(machines):
    p40, laptop = machines.copy("a", gpu=P40), machines.copy("laptop", cpu="Ryzen")
    assert columns(machines, p40, laptop) == ["cpu (Ryzen)", "cpu (Xeon)", f"cuda ({P40})"]
    assert columns(machines, p40, machines.copy("b", gpu=P40, driver="550")) == [
        *("cpu (Xeon, a)", "cpu (Xeon, b)"),
        *(f"cuda ({P40}, driver 535)", f"cuda ({P40}, driver 550)"),
    ]
    newer = machines.copy("c", cpu="Ryzen", cpu_features=["avx2", "avx512f"])
    assert columns(machines, laptop, newer) == [
        "cpu (Ryzen, with avx512f)",
        "cpu (Ryzen, without avx512f)",
        "cuda",
    ]


def test_a_failure_that_follows_the_gpu_model_across_drivers(machines):
    runs = [
        machines.copy(f"{gpu[0]}{driver}", gpu=gpu, driver=driver, right=gpu == RTX)
        for gpu in (P40, RTX)
        for driver in ("535", "550")
    ]
    words = machines.command("merge", *runs).words
    assert f"m is wrong in onnxruntime 1.19.0, on cuda ({P40}, driver 550):" in words
    assert f"on cuda, follows the GPU model alone: it fails on {P40}, and passes on {RTX}." in words


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        ({"driver": "550"}, "follows the driver alone: it fails on 535, and passes on 550."),
        (
            {"cpu_features": ["avx2", "fma"], "cpu": "Ryzen"},
            "follows the CPU's instruction set alone: it fails without fma, and passes with fma. "
            "The failing and passing machines also differ in the CPU model.",
        ),
        ({"change": in_environment(image_digest="sha256:abc")}, "follows the image alone"),
        ({"change": in_environment(packages={"numpy": "9"})}, "follows the packages alone"),
        ({"gpu": RTX, "driver": "550"}, r"confounded: the GPU model \(.*\) and the driver \(fails on 535,"),
        ({}, "machines that are alike in .* disagree. It fails on a, and passes on b."),
        (
            {"gpu": RTX, "driver": None},
            "may follow the GPU model: .* Some machines did not record the driver",
        ),
    ],
)
def test_what_a_failure_follows(machines, other, expected):
    runs = machines.copy("a", gpu=P40), machines.copy("b", right=True, **{"gpu": P40, **other})
    assert re.search(expected, machines.command("merge", *runs).words)


def test_a_failure_that_needs_two_factors_is_put_on_neither(machines):
    passing = machines.copy("b", gpu=P40, driver="550", right=True), machines.copy("c", gpu=RTX, right=True)
    words = machines.command("merge", machines.copy("a", gpu=P40), *passing).words
    assert "follows no single factor: it fails on a, and passes on b and c." in words


@pytest.mark.parametrize("cpu", ["Xeon", "Ryzen"])
def test_sentences_borrow_nothing_from_another_machine(machines, cpu):
    lone = machines.copy("a", change=lambda cell: {} if cell["id"] == BROKEN else None)
    words = machines.command("merge", lone, machines.copy("b", cpu=cpu, right=True)).words
    assert "m is wrong in onnxruntime 1.19.0, on cpu (Xeon" in words
    assert "It passes in" not in words and "1.19.0 passes" not in words


def test_two_images_on_one_host_are_both_shown(machines):
    first = machines.copy("a", change=in_environment(image_digest="sha256:aaa"))
    second = machines.copy("a", day=2, right=True, change=in_environment(image_digest="sha256:bbb"))
    merged = machines.command("merge", first, second, "--format", "markdown")
    assert set(table(merged)[1][1][2].split("; ")) == {"mismatch: region  (image aaa)", "pass  (image bbb)"}
    assert "follows the image alone" in merged.words


def test_different_references_and_tolerances_are_pointed_out(machines):
    def judged_otherwise(cell):
        outputs = [{**each, "tolerance": {"rtol": 0.5, "atol": 7}} for each in cell["outputs"]]
        return {"reference": cell["reference"] and "a vote", "outputs": outputs}

    first = machines.copy("a")
    assert "were judged" not in machines.command("merge", first, machines.copy("b")).words
    words = machines.command("merge", first, machines.copy("c", change=judged_otherwise)).words
    assert 'different references: "the expected values given" on a; "a vote" on c.' in words
    assert re.search(r"different tolerances: for 'y', rtol .* on a; rtol 0.5 and atol 7 on c\.", words)


@pytest.mark.parametrize(
    ("key", "verdict", "ratio", "marks"),
    [
        ("versus_previous", "slower", 2.2, "f32, 2.2x slower"),
        ("versus_previous", "faster", 0.5, "f32, 2.0x faster"),
        ("versus_previous", "unclear", 2.2, "f32"),
        ("versus_cpu", "slower", 3, "f32, slower than cpu"),
        ("versus_cpu", "faster", 0.1, "f32"),
    ],
)
def test_the_table_marks_changes_of_speed(machines, key, verdict, ratio, marks):
    change = {"verdict": verdict, "against": BROKEN, "ratio": ratio, "rounds": 9}
    timed = {"latency": {"median_ms": 1, "p90_ms": 2, "samples": 9, key: change}}
    run = machines.copy("a", gpu=P40, change=lambda cell: timed if cell["id"] == BROKEN_ON_CUDA else {})
    assert f"1.00 / 2.00 ms ({marks})" in machines.command("report", run).words


def test_times_from_two_hosts_in_one_column_name_their_hosts(machines):
    def only(version):
        timed = {"latency": {"median_ms": 1, "p90_ms": 2, "samples": 9}}
        return lambda cell: timed if (cell["version"], cell["device"]) == (version, "cpu") else None

    merged = machines.command(
        "merge", machines.copy("a", change=only("1.18.1")), machines.copy("b", change=only("1.19.0"))
    )
    assert re.findall(r"timed on (\w)", merged.out) == ["a", "b", "a", "b"]


def test_every_machine_is_named_with_its_hosts(machines):
    first = machines.copy("a", gpu=P40)
    assert machines_named(read_run(first)) == f"Xeon, 8 cores, {P40}"
    merged = read_run(Path(machines.merge(first, machines.copy("b"), machines.copy("c")).json["run"]))
    assert set(machines_named(merged).split("; ")) == {f"a (Xeon, 8 cores, {P40})", "b and c (Xeon, 8 cores)"}

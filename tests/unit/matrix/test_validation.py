"""Each mistake in a matrix gets a message with its file, its line, the cause and a suggestion."""

import pytest
from fixed_releases import plan_of

from harness.errors import BadInput

GOOD = """\
cases:
  m:
    model: m.onnx
frameworks:
  onnxruntime:
    versions: [1.18.1]
    devices: [cpu]
"""
NESTED_ALIASES = "x-0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"x-{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12)
)
MANY = ", ".join(f"n{number}: " for number in range(300))


@pytest.mark.parametrize(
    ("text", "line", "cause", "suggestion"),
    [
        (GOOD.replace("frameworks", "framworks"), 4, "unknown key 'framworks'", "'frameworks'"),
        (GOOD.replace("model:", "modle:"), 3, "unknown key 'modle'", "'model'"),
        (GOOD.replace("versions", "version"), 6, "unknown key 'version'", "'versions'"),
        (GOOD.replace("onnxruntime", "onxruntime"), 5, "unknown framework", "'onnxruntime'"),
        (GOOD.replace("cpu", "cdua"), 7, "no device 'cdua'", "'cuda'"),
        (GOOD + "    devices: [cuda]\n", 8, "duplicate key 'devices', first given on line 7", "merge"),
        (GOOD.replace("1.18.1", "1.18.7"), 6, "no release 1.18.7", "1.18.1, 1.19.0"),
        (GOOD.replace("1.18.1", '">=9"'), 6, "no release >=9", "1.21.0"),
        (GOOD.replace("1.18.1", "lastest"), 6, "not a version", "'latest'"),
        (GOOD.replace("[1.18.1]", ">=1.19,<1.22"), 6, "not valid YAML", "quotes"),
        (GOOD.replace("[1.18.1]", "[]"), 6, "is empty", "versions: ["),
        (GOOD.replace("    model", "\tmodel"), 3, "not valid YAML", "tabs"),
        (GOOD.replace("m.onnx", "{a: b}"), 3, "should be one value", "model: model.onnx"),
        (GOOD.replace("m.onnx", "!!python/object/apply:os.getcwd []"), 3, "not allowed", "Remove"),
        (GOOD.replace("m.onnx", "m.onnx\n    tolerance: {rtol: tight}"), 4, "a number", "1e-3"),
        (GOOD.replace("m.onnx", "m.onnx\n    tolerance: {rtol: .nan}"), 4, "a number", "1e-3"),
        (GOOD.replace("m.onnx", "m.onnx\n    reference: {version: 1.19}"), 4, "matches 0 cells", "include"),
        (GOOD.replace("  m:", '  "a\\nb":'), 2, "can't be a name", "printable"),
        (GOOD + "    configs: {c: {thread: 1}}", 8, "no config key 'thread'", "'threads'"),
        (GOOD + "    configs: {c: {threads: many}}", 8, "not a count", "whole number"),
        (
            GOOD + "    configs: {c: {graph_optimization_level: ORT_DISABLE}}",
            8,
            "unknown",
            "'ORT_DISABLE_ALL'",
        ),
        (GOOD + "  opencv:\n    configs: {c: {speed: 1}}", 9, "no config key 'speed'", "fusion"),
        (GOOD + "    python: 3.1", 8, "can't run on Python '3.1'", "3.10"),
        (GOOD + "    package: onnxruntim", 6, "no index has a package", "'onnxruntime'"),
        (GOOD + "    requirements: ['--index-url=x']", 8, "not a requirement", "pip"),
        (GOOD + "    index_url: http://[bad", 8, "not a URL", "https://"),
        (GOOD + "    configs: {c: {enable_mem_patern: off}}", 8, "no config key", "'enable_mem_pattern'"),
        (GOOD + "    image: a b", 8, "not the name of an image", "docker pull"),
        (GOOD + "    image: a\n    python: 3.9", 5, "no effect beside `image`", "Remove"),
        (GOOD + "    dockerfile: none", 8, "does not exist", "relative"),
        (
            GOOD + "    dockerfile: x\n    build_args: {I: 'http://a:b@c/'}",
            5,
            "holds a password",
            "index_url",
        ),
        (GOOD + "    memory: lots", 8, "memory", "4g"),
        (GOOD + "    find_links: wheels", 8, "does not exist", "relative"),
        (GOOD + "    interpreter: python\n    python: 3.10", 5, "has no effect", "Remove"),
        (GOOD + "exclude:\n  - {case: n}", 9, "unknown case 'n'", "m"),
        (GOOD + "exclude:\n  - {device: cpu}", 8, "leaves no cell", "Narrow"),
        (GOOD + "  mine: {framework: opencv}\nexclude: {framework: mine}", 9, "block's label", "`block`"),
        (GOOD + "known:\n  - {case: m, status: mismach}", 9, "not a kind of failure", "'mismatch'"),
        (GOOD + "known:\n  - {reason: everything}", 9, "empty", "case"),
        (GOOD + "known:\n  - case: m\n    version:", 10, "`version` has no value", "remove"),
        ("```yaml\n" + GOOD + "```", 1, "not valid YAML", "start with ```"),
        (GOOD + "---\n" + GOOD, 9, "second YAML document", "---"),
        (GOOD + "x-loop: &a [*a]", 8, "no anchor", "Define"),
        (GOOD + "x-deep: " + "[" * 50 + "]" * 50, 8, "limit of 20 levels", "Flatten"),
        (NESTED_ALIASES + GOOD, 6, "limit of 200,000 values", "aliases"),
        (
            f"cases: {{{MANY.replace(': ', ': m.onnx')}}}\nframeworks: {{opencv: {{configs: {{{MANY}}}}}}}",
            2,
            "90,000 cells",
            "Split",
        ),
        (GOOD + "#" * 2**20, None, "limit of 1 MiB", "Split"),
        (GOOD.replace("m.onnx", "é.onnx").encode("cp1252"), 3, "not UTF-8", "UTF-8"),
        ("", 1, "has no `cases`", "cases:"),
        ("- a\n- b\n", 1, "should be a mapping", "init"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_the_message_has_the_file_the_line_the_cause_and_a_suggestion(
    tmp_path, text, line, cause, suggestion
):
    with pytest.raises(BadInput) as caught:
        plan_of(tmp_path, text)
    error = caught.value
    assert (error.where.source, error.where.line) == (str(tmp_path / "matrix.yaml"), line)
    assert cause in error.cause
    assert suggestion in error.suggestion


@pytest.mark.parametrize(
    ("only", "words"),
    [
        ("devise=cpu", "'device'"),
        ("cpu", "KEY=VALUE"),
        ("case=n", "unknown case"),
        ("device=cdua", "(?s)unknown device.*Did you mean .cuda"),
        ("device=cuda", "no cell"),
    ],
)
def test_bad_only(tmp_path, only, words):
    with pytest.raises(BadInput, match=words):
        plan_of(tmp_path, GOOD, [only])

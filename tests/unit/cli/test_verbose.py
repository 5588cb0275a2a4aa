"""What `-v` logs."""

import re

from harness.cli import main


def test_the_log_says_what_was_resolved_built_run_and_reused_and_only_when_asked(toy, capsys):
    arguments = [toy.model(), "--version", "latest", "--no-timing"]
    assert main(["-v", "run", "-v", *arguments]) == 0
    printed = capsys.readouterr()
    log = re.findall(r"(?m)^\[ *\d+\.\d\d s\] (.*)", printed.err)
    assert len(log) == len(set(log)) and "ran model" not in printed.out
    for pattern in (
        "resolved .*latest.* 1.4",
        r"built .*toyrt-1\.4.* in [\d.]+ s",
        r"ran model/.* in [\d.]+ s",
    ):
        assert any(re.match(pattern, line) for line in log), log

    assert main(["run", "--resume", "--verbose", *arguments]) == 0
    assert "] reused model/toy/1.4/cpu/default" in capsys.readouterr().err
    assert main(["run", "--resume", *arguments]) == 0
    assert " s] " not in capsys.readouterr().err

"""The sentences on speed."""

from made_up_runs import made_cell

from harness.domain.results import Latency
from harness.judge.speed import compare_speed
from harness.report.speed import speed_findings


def test_a_gpu_slower_than_the_cpu_is_pointed_out_and_a_wrong_result_never_wins():
    def timed(milliseconds, **versus):
        return Latency(
            median_ms=milliseconds, p90_ms=milliseconds, samples=9, rounds_ms=[milliseconds] * 5, **versus
        )

    cpu = made_cell(latency=timed(2))
    gpu = made_cell(device="cuda", latency=timed(6, versus_cpu=compare_speed([6] * 5, [2] * 5, cpu.id)))
    wrong = made_cell(status="mismatch", config="hasty", latency=timed(1))
    slow, fastest = speed_findings([cpu, gpu, wrong])
    assert "3.00 times slower" in slow and "on cuda, than on the CPU" in slow
    assert "the fastest is onnxruntime 1.0.0, on cpu: 2.00 ms" in fastest
    assert "with config hasty, takes less time, but its status is mismatch" in fastest

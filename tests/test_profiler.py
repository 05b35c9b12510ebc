"""`python -m cutlass_ext`. On the CPU a stand-in plays the GPU's clock and its plans."""

import contextlib
import csv
import json
import re
import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch

import cutlass_ext
from cutlass_ext.__main__ import main
from cutlass_ext._measuring.inputs import REAL_DTYPES, InputPool, Operand
from cutlass_ext._measuring.problem import Problem
from cutlass_ext._measuring.product import Product
from cutlass_ext._profiler import command, limits
from cutlass_ext._profiler.options import parse_epilogue, parse_shapes
from cutlass_ext._profiler.results import Result
from cutlass_ext.timing import Replay
from kernel_table import HAS_TF32

KERNELS = ["hopper_bf16_128x128", "direct_bf16_32x32", "thin_bf16_4x4"]
PLANS = [
    {"kernel": KERNELS[index], "transposed": False, "cluster": [1, 1, 1], "splits": 1, "repack": {}}
    for index in (0, 1, 0, 1)
]
IDLE_CANDIDATE = 3  # Writes nothing.
TIMES = {"ours": 2.0, "read": 0.004, "copy": 0.004}
PEER_US = 3.0


@pytest.fixture
def fake_gpu(monkeypatch):
    """Runs every call on the CPU, and gives it a fixed time. Returns the timer."""
    operators = torch.ops.cutlass_ext
    timer = SimpleNamespace(
        capture=lambda function, sets: Replay(None, len(sets), function(*sets[-1])),
        compare=lambda replays: {name: TIMES.get(name, PEER_US) for name in replays},
    )

    def device_timer(method):
        timer.method = method
        return contextlib.nullcontext(timer)

    def gemm_with_plan(out, *, candidate, **arguments):
        if candidate != IDLE_CANDIDATE:
            operators.gemm_into(out, **arguments)

    card = SimpleNamespace(
        name="Fake", major=9, minor=0, multi_processor_count=2, total_memory=2**30, L2_cache_size=64
    )
    for owner, name, value in (
        (torch.cuda, "is_available", lambda: True),
        (torch.cuda, "device_count", lambda: 1),
        (torch.cuda, "device", contextlib.nullcontext),
        (torch.cuda, "get_device_properties", lambda index=None: card),
        (torch.cuda, "synchronize", lambda: None),
        (command, "device_timer", device_timer),
        (command, "InputPool", lambda device: InputPool("cpu")),
        (limits, "_BUFFER", Operand((1000,), torch.float32)),
        (limits, "_LARGE_SHAPE", (64, 64, 64)),
    ):
        monkeypatch.setattr(owner, name, value)
    for name, value in {
        "_kernel_names": lambda: KERNELS,
        "_explain": lambda *tensors, **options: json.dumps(PLANS[0]),
        "_plans": lambda out, **arguments: [json.dumps(plan) for plan in PLANS],
        "_gemm_with_plan": gemm_with_plan,
    }.items():
        # Not setattr, whose look-up would fail in a build for the CPU alone.
        monkeypatch.setitem(vars(operators), name, value)
    return timer


@pytest.fixture
def profile(tmp_path):
    """Runs the profiler, and returns its exit status and its JSON."""

    def run(line, *outputs):
        paths = [tmp_path / name for name in ("run.json", *outputs)]
        status = main(["profile", *line.split(), "--output", *map(str, paths)])
        return status, json.loads(paths[0].read_text()) if paths[0].exists() else None

    return run


def column(document, key):
    return [result[key] for result in document["results"]]


def refusal(capsys, *arguments):
    with pytest.raises(SystemExit) as exit:
        main(["profile", *map(str, arguments)])
    out, err = capsys.readouterr()
    assert (exit.value.code, out, err.count("\n")) == (2, "", 1)
    return err


@pytest.mark.parametrize(
    ("text", "shapes"),
    [
        ("3x5x7", [(3, 5, 7, 0)]),
        ("2*9", [(9, 9, 9, 2)]),
        ("3:12", [(3, 3, 3, 0), (6, 6, 6, 0), (12, 12, 12, 0)]),
        ("8x3:11x8", [(8, 3, 8, 0), (8, 6, 8, 0)]),
        ("1:2*4x4x10:20:10", [(4, 4, 10, 1), (4, 4, 20, 1), (4, 4, 10, 2), (4, 4, 20, 2)]),
    ],
)
def test_ranges_expand_to_every_combination(text, shapes):
    assert parse_shapes(text) == shapes


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "--shapes --list-kernels is required"),
        ("--shapes 8x8", "'8x8' is not"),
        ("--shapes 0x8x8", "'0x8x8' is not"),
        ("--shapes 8:16:0", "'8:16:0' is not"),
        ("--shapes 16:8", "holds 0 shapes"),
        ("--shapes 1:999999999:1", "holds 999999999 shapes"),
        ("--shapes 999999999*999999999", "overflow"),
        ("--shapes 8 --dtypes c64", "invalid choice: 'c64'"),
        ("--shapes 8 --epilogues relu+gelu", "'relu+gelu' is not"),
        ("--shapes 8 --epilogues bais", "'bais' is not"),
        ("--shapes 8 --dtypes bf16 int8 --epilogues gelu", "expected none or relu for int8"),
        ("--shapes 8 --output run.txt", "run.txt does not end in"),
        ("--shapes 8", "needs a CUDA GPU"),
    ],
)
def test_a_bad_call_gets_one_line(line, message, capsys, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert message in refusal(capsys, *line.split())


def test_outputs_are_checked_first_and_left_alone(fake_gpu, capsys, tmp_path, monkeypatch):
    old, new = tmp_path / "old.csv", tmp_path / "new.csv"
    old.write_text("kept")
    start = "--shapes", 8, "--output", old, new
    assert "cannot write" in refusal(capsys, *start, tmp_path / "missing" / "run.csv")
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "needs matplotlib" in refusal(capsys, *start, tmp_path / "run.png")
    assert list(tmp_path.iterdir()) == [old]
    assert old.read_text() == "kept"


EPILOGUES = ["none", "relu", "bias+relu", "c", "bias+c+relu", "scale+bias", "scale+c+silu"]


@pytest.mark.parametrize("batch", [0, 2])
@pytest.mark.parametrize("epilogue", EPILOGUES)
@pytest.mark.parametrize("dtype", ["f32", "int8"])
def test_pytorch_computes_what_we_do(dtype, epilogue, batch):
    product = Product(Problem(40, 16, 32, batch, dtype), parse_epilogue(epilogue))
    inputs, others = product.input_sets(InputPool("cpu"), 2)
    is_right, ours = product.checker(inputs), product.through(cutlass_ext)
    peers = {} if batch and dtype == "int8" else product.peers()
    for function in (ours, *peers.values(), *product.fallback_peers().values()):
        result = function(*inputs)
        assert result.dtype == product.result().dtype
        assert is_right(result)
    if dtype == "f32":  # Precise enough to show each term.
        for index, other in enumerate(others):
            assert not is_right(ours(*inputs[:index], other, *inputs[index + 1 :]))


def test_the_figures_follow_from_the_times(fake_gpu, profile, capsys, tmp_path):
    status, document = profile("--shapes 2*32x16x8 --epilogues relu+bias", "run.csv")
    flops, moved = 2 * 2 * 32 * 16 * 8, 2 * (2 * (32 * 8 + 8 * 16 + 32 * 16) + 16)
    assert status == 0
    assert document["limits"]["gb_per_s"] == pytest.approx(2 * 4000 / 0.004e-6 / 1e9)
    assert document["limits"]["tflops"] == pytest.approx({"bf16": 2 * 64**3 / 2e-6 / 1e12})
    (result,) = document["results"]
    expected = {
        "epilogue": "bias+relu",
        "tflops": flops / 2e-6 / 1e12,
        "gb_per_s": moved / 2e-6 / 1e9,
        "limit": "arithmetic",
        "share_of_limit": flops / (2 * 64**3),
        "peer": "baddbmm + eager",
        "ratio": 1.5,
    }
    assert {key: result[key] for key in expected} == pytest.approx(expected)
    assert re.search(
        r"1/1 2\*32x16x8 .* 2.0 .* 3% .* 3.0 +1.50 ok +hopper", capsys.readouterr().out
    )
    (row,) = csv.DictReader((tmp_path / "run.csv").read_text().splitlines())
    assert list(row) == list(result)
    assert (row["plan"], float(row["us"])) == (KERNELS[0], 2.0)


def test_memory_limits_a_product_with_little_arithmetic(fake_gpu, profile, monkeypatch):
    monkeypatch.setitem(TIMES, "read", 0.1)
    monkeypatch.setitem(TIMES, "copy", 1.0)
    _, document = profile("--shapes 1x1x64")
    assert column(document, "limit") == ["memory"]
    assert column(document, "share_of_limit") == pytest.approx([(2 * 129 / 2) / (4000 / 0.1)])


@pytest.mark.parametrize(
    ("line", "candidates"),
    [
        ("", [None]),
        ("--kernels *", [0, 1]),
        ("--kernels direct thin", [1]),
        ("--kernels hop*128 --candidates", [0, 2]),
    ],
)
def test_options_select_plans(fake_gpu, profile, line, candidates):
    status, document = profile(f"--shapes 16 {line}")
    assert (status, column(document, "candidate")) == (0, candidates)


def test_kernels_are_listed_and_filtered(fake_gpu, profile, capsys):
    assert main(["profile", "--list-kernels", "--kernels", "thin", "32x"]) == 0
    assert capsys.readouterr().out.split() == KERNELS[1:]
    assert "no kernel matches wide" in refusal(capsys, "--shapes", 8, "--kernels", "wide")
    assert profile("--shapes 8 --kernels thin") == (1, None)
    assert "none of the selected kernels" in capsys.readouterr().out


def test_a_wrong_plan_fails_the_run(fake_gpu, profile, capsys):
    status, document = profile("--shapes 16 --candidates")
    assert (status, column(document, "correct")) == (1, [True, True, True, False])
    assert capsys.readouterr().out.count("WRONG") == 1


def test_a_product_that_pytorch_refuses_is_timed_alone(fake_gpu, profile):
    status, document = profile("--shapes 2*16 --dtypes fp8")
    assert (status, column(document, "us"), column(document, "ratio")) == (0, [2.0], [None])


@pytest.mark.parametrize(
    ("error", "status", "sizes"), [(KeyboardInterrupt, 130, [8]), (RuntimeError, 1, [8, 32])]
)
def test_results_survive(fake_gpu, profile, error, status, sizes):
    capture = fake_gpu.capture

    def capture_all_but_16(function, sets):
        if len(sets[0][0]) == 16:
            raise error
        return capture(function, sets)

    fake_gpu.capture = capture_all_but_16
    actual_status, document = profile("--shapes 8:32")
    assert (actual_status, column(document, "m")) == (status, sizes)


def test_the_plot_follows_the_fastest_right_plan(fake_gpu, profile, tmp_path):
    pytest.importorskip("matplotlib")
    from cutlass_ext._profiler.plot import plot

    _, document = profile("--shapes 16:32 --candidates", "run.png")
    assert (tmp_path / "run.png").read_bytes().startswith(b"\x89PNG")
    rates = [3, 6, 1, 99, 9, 2, 4, 99]
    results = [
        Result(**result | {"tflops": rate})
        for result, rate in zip(document["results"], rates, strict=True)
    ]
    assert [list(line.get_ydata()) for line in plot(results, "").axes[0].lines] == [[6, 9], [4, 6]]


def test_info_works_without_a_gpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    text = subprocess.check_output([sys.executable, "-m", "cutlass_ext", "info"], text=True)
    expected = {f"PyTorch: {torch.__version__}", "GPUs: 0", "CUDA_VISIBLE_DEVICES: "}
    assert expected <= set(text.splitlines())


def test_info_describes_each_gpu(fake_gpu, capsys):
    assert main(["info"]) == 0
    assert (
        "GPU 0: Fake, compute capability 9.0, 2 multiprocessors, 1 GiB\n"
        "GPU 0 kernels: 1 hopper, 1 direct, 1 thin\n"
    ) in capsys.readouterr().out


@pytest.mark.cuda
def test_info_finds_the_kernels(capsys):
    assert main(["info"]) == 0
    assert re.search(r"GPU 0 kernels: .*\d+ direct", capsys.readouterr().out)


@pytest.mark.cuda
@pytest.mark.large
def test_every_dtype_is_verified_and_timed(profile):
    line = (
        f"--quick --shapes 256x512x384 --dtypes {' '.join(REAL_DTYPES)} --epilogues none bias+relu"
    )
    status, document = profile(line)
    assert (status, len(document["results"])) == (0, 2 * len(REAL_DTYPES))
    for result in document["results"]:
        family = "f32" if result["dtype"] == "tf32" and not HAS_TF32 else result["dtype"]
        assert family in result["plan"]["kernel"].split("_")
        assert result["share_of_limit"] > 0
        assert result["peer"] or result["dtype"] == "fp8"  # Which older GPUs lack.


@pytest.mark.cuda
@pytest.mark.large
def test_candidates_are_verified_and_timed(profile):
    line = (
        "--quick --shapes 3*33x70x130 --epilogues scale+c+gelu --kernels direct*32x32 --candidates"
    )
    status, document = profile(line)
    assert status == 0
    assert {plan["kernel"] for plan in column(document, "plan")} == {"direct_bf16_32x32"}

"""Unmodified models give the same outputs and gradients by both routes."""

import copy
import json
import sys

import pytest
import torch

import cutlass_ext
from tracing import (
    ATEN_PRODUCTS,
    OperatorLog,
    Recorder,
    assert_all_close,
    result_and_gradients,
)

VOCABULARY = 131  # Unaligned, like the real ones.
SIZES = {
    "vocab_size": VOCABULARY,
    "hidden_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "max_position_embeddings": 32,
}


def language_model(architecture, configuration, **settings):
    transformers = pytest.importorskip("transformers")
    config = getattr(transformers, configuration)(**SIZES, **settings, use_cache=False)
    return getattr(transformers, architecture)(config), torch.randint(VOCABULARY, (3, 24))


def vision_transformer():
    timm = pytest.importorskip("timm")
    model = timm.create_model("vit_tiny_patch16_224", img_size=48, depth=2, num_classes=VOCABULARY)
    return model, torch.randn(3, 3, 48, 48)


# Each model, with its number of linear layers.
MODELS = {
    "bert": (lambda: language_model("BertForMaskedLM", "BertConfig", intermediate_size=96), 14),
    "gpt2": (lambda: language_model("GPT2LMHeadModel", "GPT2Config"), 9),
    "llama": (lambda: language_model("LlamaForCausalLM", "LlamaConfig", intermediate_size=96), 15),
    "vit": (vision_transformer, 9),
}


def step(model, input):
    def logits(input):
        output = model(input)
        return getattr(output, "logits", output)

    return result_and_gradients(logits, [input], model.parameters())


@pytest.fixture(params=MODELS)
def case(request, device):
    build, layers = MODELS[request.param]
    model, input = build()
    # Compilation changes the random numbers of dropout, and how cuDNN rounds in TF32.
    with torch.backends.cudnn.flags(enabled=False):
        yield model.to(device).eval(), input.to(device), layers


def test_convert(case):
    model, input, layers = case
    converted = cutlass_ext.convert(copy.deepcopy(model))
    with OperatorLog() as log:
        ours = step(converted, input)
    assert_all_close(ours, step(model, input), tolerance=1e-4)
    assert len(log.activations) == 3 * layers
    # Llama finds its rotation angles by a bmm of its own.
    assert ATEN_PRODUCTS.intersection(log.names) <= {"aten::bmm"}


@pytest.mark.compile
def test_backend(case, fresh_compiler):
    model, input, layers = case
    recorder = Recorder()
    options = {"post_grad_custom_post_pass": recorder}
    compiled = torch.compile(model, backend="cutlass_ext", fullgraph=True, options=options)
    assert_all_close(step(compiled, input), step(model, input), tolerance=1e-4)
    forward, backward = recorder.products
    assert len(forward) >= layers
    assert len(backward) >= 2 * layers
    assert not ATEN_PRODUCTS.intersection(forward + backward)


def test_the_benchmark_checks_and_times_its_rows(monkeypatch, tmp_path):
    pytest.importorskip("transformers")
    from benchmarks import models

    path = tmp_path / "models.json"
    arguments = ["--tiny", "--routes=convert", "--rounds=1", f"--json={path}"]
    monkeypatch.setattr(sys, "argv", ["models.py", *arguments])
    assert models.main() == 0
    rows = json.loads(path.read_text())["rows"]
    assert [row["row"] for row in rows] == ["bert-float32", "gpt2-bfloat16"]
    assert all(row["ratio"] == pytest.approx(row["peer_ms"] / row["ours_ms"]) for row in rows)

"""The benchmarks of quantised models run, and measure what they say."""

import math

import pytest
import torch
from benchmarks import decode


def test_decode_prints_a_row_for_each_scheme_and_batch(device, capsys):
    decode.main(["--tiny", "--device", device, "--context", "16", "--batches", "1", "3"])
    rows = [line.split() for line in capsys.readouterr().out.splitlines()[2:]]
    names = ("bfloat16", "w8a16", "w4a16", "w8a8", "fp8")
    assert [row[:2] for row in rows] == [[name, batch] for name in names for batch in "13"]
    assert all(float(row[2]) > 0 for row in rows)


def test_the_decoded_model_has_the_parameters_of_llama_3_8b():
    with torch.device("meta"):
        model = decode.Llama(decode.LLAMA_3_8B)
    assert sum(each.numel() for each in model.parameters()) == 8_030_261_248


def test_quality_agrees_with_the_models_own_loss_and_sees_a_difference():
    transformers = pytest.importorskip("transformers")
    from benchmarks import quality

    config = transformers.GPT2Config(vocab_size=50, n_embd=32, n_layer=1, n_head=2)
    model, other = (transformers.GPT2LMHeadModel(config).eval() for _ in range(2))
    windows = torch.randint(50, (3, 16))
    own, against_other = quality.compare(model, [other], windows)
    for each, result in ((model, own), (other, against_other)):
        loss = each(windows, labels=windows).loss.item()
        assert result.perplexity == pytest.approx(math.exp(loss), rel=1e-4)
    assert (own.divergence, own.agreement) == (0, 1)
    assert against_other.divergence > 0
    assert against_other.agreement < 1
    assert len(quality.default_text().split()) > 4096

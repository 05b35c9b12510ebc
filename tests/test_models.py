"""Unmodified models give the same outputs and gradients by both routes."""

import copy

import pytest
import torch

import cutlass_ext
from tracing import (
    ATEN_PRODUCTS,
    OperatorLog,
    RewritingBackend,
    assert_all_close,
    products_in,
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
    # Without dropout, whose random numbers differ under compilation, and without TF32, in which
    # cuDNN's algorithms differ.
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
    if input.is_cuda:
        compiled = torch.compile(model, backend="cutlass_ext", fullgraph=True)
        assert_all_close(step(compiled, input), step(model, input), tolerance=1e-4)
    backend = RewritingBackend()
    compiled = torch.compile(model, backend=backend, fullgraph=True)
    assert_all_close(step(compiled, input), step(model, input), tolerance=1e-4)
    products = [product for graph in backend.graphs for product in products_in(graph)]
    assert len(products) >= 3 * layers
    assert not ATEN_PRODUCTS.intersection(products)

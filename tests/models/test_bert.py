import json

import jax
import numpy as np
import pytest

import jaxcl
from jaxcl.data.sources.text import tokenise
from jaxcl.methods.model import initial_weights
from jaxcl.models import Layers
from jaxcl.models.encoders.bert import dropout
from jaxcl.pipeline.models import (
    starting_encoder,
)
from jaxcl.pipeline.text_models import with_text_model

TEXTS = ["A short one.", "Émile reads Kant's notes — slowly, and then he reads them again " * 3]


@pytest.mark.torch
@pytest.mark.download
@pytest.mark.parametrize(
    ("name", "pooling"),
    [("sentence-transformers/all-MiniLM-L6-v2", "mean"), ("google-bert/bert-base-uncased", "cls")],
)
def test_a_model_by_name_gives_the_tokens_and_outputs_of_transformers(name, pooling):
    import torch
    import transformers

    settings = {"model.weights": name, "model.bert.pooling": pooling, "data.max_tokens": 32}
    experiment = with_text_model(jaxcl.load_config("simcse", settings))
    tokens, spec = tokenise(TEXTS, experiment.data), experiment.model_spec(2, 1)
    weights = initial_weights(spec, 0, starting_encoder(experiment))
    found = jax.jit(spec.network(Layers()).apply)(weights.variables, tokens)["pre"]

    options = {"padding": True, "truncation": True, "max_length": 32, "return_tensors": "pt"}
    inputs = transformers.AutoTokenizer.from_pretrained(name)(TEXTS, **options)
    mask = inputs["attention_mask"].numpy()
    np.testing.assert_array_equal(tokens, np.where(mask, inputs["input_ids"], -1))
    with torch.no_grad():
        states = transformers.AutoModel.from_pretrained(name)(**inputs).last_hidden_state.numpy()
    mean = (states * mask[..., None]).sum(1) / mask.sum(1, keepdims=True)
    np.testing.assert_allclose(found, mean if pooling == "mean" else states[:, 0], atol=1e-4)


def test_dropout_keeps_the_mean_and_follows_each_rows_own_key():
    keys, ones = jax.random.split(jax.random.key(0), 4), np.ones((4, 5000), "f")
    dropped = np.asarray(dropout(ones, keys, 0, 0.1))
    assert (dropped == 0).mean() == pytest.approx(0.1, abs=0.01)
    assert dropped.mean() == pytest.approx(1, abs=0.01)
    assert len({row.tobytes() for row in dropped}) == 4
    np.testing.assert_array_equal(dropout(ones[2:], keys[2:], 0, 0.1), dropped[2:])
    assert (dropout(ones, keys, 1, 0.1) != dropped).any()


@pytest.mark.torch
@pytest.mark.download
def test_an_exported_text_encoder_gives_our_features_in_transformers(tmp_path):
    import safetensors.torch
    import torch
    import transformers

    (tmp_path / "texts.csv").write_text("\n".join(["text", *(f"note {n}" for n in range(4))]))
    settings = {"data.source": str(tmp_path / "texts.csv"), "train.batch_size": 4}
    jaxcl.pretrain("simcse", tmp_path / "run", settings | {"data.max_tokens": 32})
    weights, _, tokenizer = map(str, jaxcl.export(tmp_path / "run", tmp_path / "b.safetensors"))

    with safetensors.safe_open(weights, "pt") as file:
        arguments = json.loads(file.metadata()["jaxcl"])["counterpart"]["arguments"]
    model = transformers.BertModel(transformers.BertConfig(**arguments), add_pooling_layer=False)
    model.load_state_dict(safetensors.torch.load_file(weights))
    ids = transformers.PreTrainedTokenizerFast(tokenizer_file=tokenizer)(TEXTS[0])["input_ids"]
    with torch.no_grad():
        expected = model.eval()(torch.tensor([ids])).last_hidden_state.mean(1).numpy()
    np.testing.assert_allclose(jaxcl.load(tmp_path / "run")(TEXTS[:1]), expected, atol=1e-4)

import io
import json
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
import safetensors.numpy
from PIL import Image

import jaxcl
from jaxcl import JaxclError
from jaxcl.cli import main
from jaxcl.methods.model import encoder_of, initial_weights
from jaxcl.models import Layers
from jaxcl.models.batch_norm import NORM_MOMENTUM
from jaxcl.models.interop import pretrained
from jaxcl.models.interop.counterparts import counterpart
from tests.guides import Guides

GUIDES = Guides(Path(__file__).parents[2])
WITHOUT_JAXCL = """
import sys, jax, numpy as np
sys.modules["jaxcl"] = sys.modules["flax"] = None
embed = jax.export.deserialize(open(sys.argv[1], "rb").read()).call
images = np.load(sys.argv[2])["image"]
np.save(sys.argv[3], np.concatenate([embed(images[:1]), embed(images[1:])]))
"""


def test_the_function_runs_without_jaxcl_on_any_batch_and_the_weights_load_back(
    finished, tiny, tmp_path
):
    out, expected = tmp_path / "small.safetensors", np.load(finished / "features/test/pre.npy")
    assert main(["export", str(finished), "--out", str(out)]) == 0
    files = [
        out.with_suffix(".jaxexport"),
        f"{tiny['data.source']}/test.npz",
        tmp_path / "found.npy",
    ]
    subprocess.run([sys.executable, "-c", WITHOUT_JAXCL, *files], check=True)
    np.testing.assert_allclose(np.load(tmp_path / "found.npy"), expected, atol=1e-5)

    jaxcl.pretrain({}, tmp_path / "next", tiny | {"model.weights": str(out)})
    jaxcl.export(finished, out)
    with pytest.raises(JaxclError, match="--overwrite"):
        jaxcl.export(tmp_path / "next", out)
    jaxcl.export(tmp_path / "next", out, overwrite=True)


def test_a_loaded_run_embeds_files_images_and_arrays_as_extraction_does(finished, tiny, tmp_path):
    images, content = np.load(f"{tiny['data.source']}/test.npz")["image"][:5], io.BytesIO()
    Image.fromarray(images[0]).save(tmp_path / "a.png")
    Image.fromarray(images[1]).save(content, "PNG")
    examples = [
        tmp_path / "a.png",
        content.getvalue(),
        Image.fromarray(images[2]),
        images[3],
        images[4] / 255,
    ]
    encoder = jaxcl.load(finished)
    for layer in ("pre", "post"):
        expected = np.load(finished / f"features/test/{layer}.npy")[:5]
        np.testing.assert_allclose(encoder(examples, layer), expected, atol=1e-5)
    with pytest.raises(JaxclError, match=r"cannot read .*absent\.jpg"):
        encoder([tmp_path / "absent.jpg"])


def torch_features(model, images):
    import torch

    images = (images - np.float32([0.485, 0.456, 0.406])) / np.float32([0.229, 0.224, 0.225])
    with torch.no_grad():
        return model(torch.tensor(images).permute(0, 3, 1, 2)).numpy()


@pytest.mark.torch
@pytest.mark.parametrize(
    ("encoder", "size"),
    [
        *(
            (name, size)
            for name in ("mobilenet_v1", "mobilenet_v3_small", "vit_tiny")
            for size in (32, 96)
        ),
        *((name, size) for name in ("mobilenet_v3_large", "efficientnet_b0") for size in (32, 96)),
        ("vit_small", 96),
        ("vit_base", 96),
        ("resnet18", 32),
    ],
)
def test_timm_has_as_many_parameters_and_gives_the_same_features(encoder, size, tmp_path):
    experiment = jaxcl.load_config({}, {"model.encoder": encoder, "data.image_size": size})
    spec, rng = experiment.model_spec(2, 1), np.random.default_rng(0)
    images = rng.random((4, size, size, 3), np.float32)

    def draw(path, leaf):
        if leaf.ndim == 1:
            return rng.uniform(-0.2, 0.2, leaf.shape).astype("f") + 0.5 * (path[-1].key == "scale")
        return rng.standard_normal(leaf.shape, "f") / (leaf.size / leaf.shape[-1]) ** 0.5

    variables = jax.tree.map_with_path(draw, jax.eval_shape(initial_weights, spec, 0).variables)
    # With statistics that do not fit the weights, the image would fade out on the way.
    network, zeros = (
        spec.network(Layers()),
        jax.tree.map(np.zeros_like, variables["batch_stats"]),
    )
    train = jax.jit(lambda v: network.apply(v, images, True, mutable="batch_stats")[1])
    variables |= jax.tree.map(
        lambda x: x / (1 - NORM_MOMENTUM), train(variables | {"batch_stats": zeros})
    )
    about = {"jaxcl": json.dumps({"counterpart": counterpart(spec.model, size)})}
    safetensors.numpy.save_file(pretrained.to_torch(encoder_of(variables)), tmp_path / "w", about)
    model = GUIDES.timm_loader()(tmp_path / "w")
    ours = sum(leaf.size for leaf in jax.tree.leaves(variables["params"]["encoder"]))
    assert ours == sum(tensor.numel() for tensor in model.parameters())
    found = jax.jit(network.apply)(variables, images)["pre"]
    assert np.abs(found[0] - found[1]).max() > 1e-2
    np.testing.assert_allclose(found, torch_features(model, images), atol=1e-4)


@pytest.mark.torch
def test_the_slim_network_of_a_trained_run_gives_its_features_in_timm(tiny, release, tmp_path):
    model = {"model.encoder": "resnet18", "model.width": 1, "train.steps": 2}
    jaxcl.pretrain({}, tmp_path, tiny | model | {"method.name": "sacl", "method.host_width": 1.25})
    path, _ = jaxcl.export(tmp_path, tmp_path / "slim.safetensors")
    assert path.with_suffix(".jaxexport").stat().length < 1.005 * path.stat().length
    images = np.load(f"{tiny['data.source']}/test.npz")["image"]
    found, by_released_docs = (
        torch_features(guides.timm_loader()(str(path)), images / np.float32(255))
        for guides in (GUIDES, Guides(release))
    )
    np.testing.assert_array_equal(by_released_docs, found)
    # Two steps leave features in the hundreds, and a small one is a difference of such numbers. So
    # float32's rounding follows the largest: both libraries are 6e-7 of it away from float64.
    limit = 3e-6 * np.abs(found).max()
    np.testing.assert_allclose(found, jaxcl.load(tmp_path)(images), atol=limit, rtol=0)

import jax
import numpy as np
import pytest
import safetensors.numpy
from sklearn.datasets import load_sample_images

import jaxcl
from jaxcl import JaxclError
from jaxcl.methods.model import Model, initial_weights
from jaxcl.models import Layers
from jaxcl.pipeline.models import starting_encoder

PHOTOS = np.stack(load_sample_images().images)[:, 100:324, 200:424] / np.float32(255)


def features(settings, images):
    experiment = jaxcl.load_config({}, settings)
    spec = experiment.model_spec(2, 1)
    weights = initial_weights(spec, 0, starting_encoder(experiment))
    return jax.jit(spec.network(Layers()).apply)(weights.variables, images)["pre"]


def torch_features(model):
    import torch

    images = (PHOTOS - np.float32([0.485, 0.456, 0.406])) / np.float32([0.229, 0.224, 0.225])
    with torch.no_grad():
        return model.eval()(torch.tensor(images).permute(0, 3, 1, 2)).numpy()


@pytest.mark.torch
@pytest.mark.download
@pytest.mark.parametrize("encoder", ["resnet18", "resnet50"])
def test_imagenet_weights_by_name_give_pytorchs_outputs(encoder):
    import timm

    name = f"timm/{encoder}.a1_in1k"
    expected = torch_features(timm.create_model(f"hf_hub:{name}", pretrained=True, num_classes=0))
    settings = {"model.encoder": encoder, "model.weights": name, "data.image_size": 224}
    np.testing.assert_allclose(features(settings, PHOTOS), expected, atol=1e-4)


@pytest.mark.torch
@pytest.mark.download
def test_a_model_on_the_hub_loads_by_its_name_alone():
    import timm

    name = "timm/resnet18.a1_in1k"
    expected = torch_features(timm.create_model(f"hf_hub:{name}", pretrained=True, num_classes=0))
    found = jaxcl.load(name)(np.rint(255 * PHOTOS).astype(np.uint8))
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.torch
@pytest.mark.parametrize("made_at", [96, 320])
def test_a_vit_at_another_size_gives_timms_tokens_and_blocks(made_at, tmp_path):
    import timm
    import torch
    from safetensors.torch import save_file

    sizes = {"img_size": made_at, "dynamic_img_size": True}
    model = timm.create_model("vit_tiny_patch16_224", num_classes=0, **sizes).eval()
    save_file(model.state_dict(), tmp_path / "w.safetensors")
    settings = {"model.encoder": "vit_tiny", "model.weights": str(tmp_path / "w.safetensors")}
    for side in (made_at, 224):  # Positions are resampled in each call, or once on loading.
        found = features(settings | {"data.image_size": side}, PHOTOS)
        np.testing.assert_allclose(found, torch_features(model), atol=2e-4)

    experiment = jaxcl.load_config({}, settings | {"data.image_size": made_at})
    spec = experiment.model_spec(2, 1)
    ours = Model(spec, initial_weights(spec, 0, starting_encoder(experiment)))
    found = ours(PHOTOS[:, :160], Layers(), inner=True)
    images = (PHOTOS[:, :160] - np.float32(spec.model.pixel_mean)) / np.float32(
        spec.model.pixel_std
    )
    with torch.no_grad():
        images = torch.tensor(images).permute(0, 3, 1, 2)
        tokens, (third,) = model.forward_intermediates(images, [2], output_fmt="NLC")
    np.testing.assert_allclose(found["tokens"], tokens, atol=2e-4)
    np.testing.assert_allclose(found["map"], tokens[:, 1:].reshape(2, 10, 14, -1), atol=2e-4)
    np.testing.assert_allclose(found["layer3"][:, 1:], third, atol=2e-4)


@pytest.mark.torch
def test_a_torchvision_file_gives_pytorchs_outputs(tmp_path):
    import torch
    from safetensors.torch import save_file
    from torchvision.models import resnet34

    model = resnet34()
    model(torch.rand(4, 3, 64, 64))  # Moves the running statistics.
    save_file(model.state_dict(), tmp_path / "w.safetensors")
    model.fc = torch.nn.Identity()
    settings = {"model.encoder": "resnet34", "model.weights": str(tmp_path / "w.safetensors")}
    found = features(settings | {"data.image_size": 224}, PHOTOS)
    np.testing.assert_allclose(found, torch_features(model), atol=1e-4)
    with pytest.raises(JaxclError, match="ImageNet weights need 'large'"):
        features(settings, PHOTOS)


def test_training_starts_from_another_runs_encoder_which_is_part_of_its_identity(
    finished, tiny, tmp_path
):
    settings = tiny | {"model.weights": str(finished), "seed": 5}
    images = np.load(f"{tiny['data.source']}/test.npz")["image"] / np.float32(255)
    expected = np.load(finished / "features/test/pre.npy")
    np.testing.assert_allclose(features(settings, images), expected, atol=1e-5)

    jaxcl.pretrain({}, tmp_path, settings | {"optimizer.learning_rate": 1e-12})
    start, end = (
        starting_encoder(jaxcl.load_config({}, tiny | {"model.weights": str(run)}))
        for run in (finished, tmp_path)
    )
    np.testing.assert_allclose(
        end["params"]["conv2"]["kernel"], start["params"]["conv2"]["kernel"], atol=1e-7
    )
    with pytest.raises(JaxclError, match=r"other model\.weights"):
        jaxcl.pretrain({}, tmp_path, tiny | {"seed": 5, "optimizer.learning_rate": 1e-12})


def test_weights_that_do_not_fit_are_refused(finished, tiny, tmp_path):
    safetensors.numpy.save_file({"stem.weight": np.zeros(3)}, tmp_path / "other.safetensors")
    (tmp_path / "torn.safetensors").write_bytes(b"torn")
    for change, message in [
        ({"model.weights": str(finished), "model.width": 1}, "does not fit"),
        (
            {"model.weights": str(finished), "model.pixel_std": "1,1,1"},
            "trained with model.pixel_std",
        ),
        ({"model.weights": str(tmp_path / "other.safetensors")}, "another architecture"),
        ({"model.weights": str(tmp_path / "torn.safetensors")}, "cannot read"),
    ]:
        with pytest.raises(JaxclError, match=message):
            starting_encoder(jaxcl.load_config({}, tiny | change))

import hashlib

import numpy as np
import pytest
import safetensors.numpy
import timm
import torch
import toy_images
from PIL import Image

from attack_attribution import victims
from attack_attribution.victims import own, pretrained
from forensic_core.errors import UserError

FIXED_SIZE = "vit_tiny_patch16_224.augreg_in21k_ft_in1k"


@pytest.fixture
def shark(real_data):
    return Image.open(real_data / "photos" / "imagenet" / "n01484850_great_white_shark.JPEG")


def as_batch(pixels):
    return torch.tensor(np.array(pixels))[None].permute(0, 3, 1, 2) / 255


@pytest.mark.parametrize("name", [*pretrained.SOURCES, FIXED_SIZE])
def test_pretrained_victims_name_a_real_photo_of_an_odd_size(name, shark):
    logits = victims.load(name)(as_batch(shark.resize((203, 170))))
    victims.unload()
    assert victims.class_names(name)[logits.argmax()] == "great white shark"
    assert victims.identity(name) == name


def test_a_timm_model_answers_as_under_timms_own_preprocessing_and_has_gradients(shark):
    stock = timm.create_model(FIXED_SIZE, pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(stock))
    received = victims.preprocessing_of(FIXED_SIZE)(np.array(shark))
    ours = victims.load(FIXED_SIZE)
    expected = stock(transform(shark)[None])
    torch.testing.assert_close(ours(as_batch(received)), expected, atol=1e-3, rtol=0)
    gradient = victims.loss_gradient(ours, as_batch(shark.resize((40, 32))), torch.tensor([0]))
    assert gradient.shape == (1, 3, 32, 40)
    assert gradient.all()


@pytest.mark.slow
def test_a_model_with_3d_convolutions_loads(monkeypatch):
    create = timm.create_model
    monkeypatch.setattr(pretrained, "fetch", str)
    monkeypatch.setattr(timm, "create_model", lambda name, **_: create(name))
    assert victims.load("lambda_resnet26t")(torch.rand(1, 3, 128, 128)).shape == (1, 1000)
    victims.unload()


def test_a_long_strip_is_cropped_without_being_enlarged_whole():
    strip = np.zeros((1, 1_000_000, 3), np.uint8)
    strip[:, 499_990:500_010] = 9
    assert (victims.preprocessing_of("resnet18")(strip) == np.full((224, 224, 3), 9)).all()


@pytest.mark.parametrize(
    ("size", "shape"), [(None, (32, 32)), (20, (20, 20)), ((3, 10, 12), (10, 12))]
)
def test_ones_own_network_may_state_its_input_size(size, shape):
    network = toy_images.victim()
    network.input_size = size
    assert own.preprocessing(network)(toy_images.smooth_pixels(0)).shape == (*shape, 3)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("resnet5", "Choose from: resnet18, resnet50.*such as resnet50"),
        ("resnet34.no_such_tag", "such as resnet34"),
        ("vit_base_patch16_224.dino", "no classes"),
        ("no_such_module:build", "PYTHONPATH"),
        ("builtins:list", "returns a torch.nn.Module"),
        ("math:pi", "returns a torch.nn.Module"),
    ],
)
def test_a_wrong_victim_is_explained(name, message):
    with pytest.raises(UserError, match=message):
        victims.identity(name)


WHOLE = safetensors.numpy.save({"weight": np.ones(100)})


@pytest.mark.parametrize(
    ("failures", "message"),
    [
        ([RuntimeError("peer closed connection")], "cannot be fetched"),
        ([WHOLE[:-9], WHOLE[:-9]], "arrived damaged"),
        ([WHOLE[:-9] + bytes(9), OSError("offline")], "are damaged here"),
    ],
)
def test_a_bad_download_is_explained_and_the_next_call_recovers(
    failures, message, tmp_path, monkeypatch
):
    blob, link = tmp_path / hashlib.sha256(WHOLE).hexdigest(), tmp_path / "model.safetensors"
    link.symlink_to(blob)
    answers = iter([*failures, WHOLE])

    def download(repository, file, revision, force_download):
        if force_download or not blob.exists():
            if isinstance(answer := next(answers), Exception):
                raise answer
            blob.write_bytes(answer)
        return str(link)

    monkeypatch.setattr(pretrained, "hf_hub_download", download)
    with pytest.raises(UserError, match=message):
        pretrained.fetch("some/model")
    assert pretrained.fetch("some/model").read_bytes() == WHOLE

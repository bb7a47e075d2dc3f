import time
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO

import numpy as np
import pytest
import torch
import toy_images
from attacked_images import attacked, clean
from image_files import encoded, rows, save, turned
from PIL import Image
from skimage import data

from attack_attribution import Guard, Scanner, Verdict, scan, scan_batch, scan_files, victims
from attack_attribution.attacks import Attack, Attacker, as_tensor
from attack_attribution.consistency import gradients
from attack_attribution.consistency.edits import PROBES
from attack_attribution.consistency.fusion import Fusion
from attack_attribution.consistency.response import Response
from attack_attribution.images.reading import Frame, ReadOptions, sample_frames
from forensic_core.errors import UserError

ESPRESSO, OSTRICH = 967, 9


def minimal_attack(network, pixels):
    """The least step along one gradient that still changes the class after rounding."""
    image = as_tensor(pixels[None]).requires_grad_()
    best, second = network(image)[0].topk(2).values
    gradient = torch.autograd.grad(second - best, image)[0][0].permute(1, 2, 0).cpu().numpy()
    for strength in 0.2 * 1.3 ** np.arange(10):
        moved = (
            (pixels + strength * gradient / gradient.std()).round().clip(0, 255).astype(np.uint8)
        )
        if network(as_tensor(moved[None])).argmax() != ESPRESSO:
            return moved
    raise AssertionError("the attack failed")


@pytest.fixture(scope="module")
def cups():
    network = victims.load("resnet18")
    cup = victims.preprocessing_of("resnet18")(data.coffee())
    pgd = Attack(family="pgd", epsilon=6, step_size=2, steps=6, random_start=False, goal="targeted")
    fgsm = Attack(family="fgsm", epsilon=8, step_size=8, steps=1, random_start=False)
    return {
        "photo": data.coffee(),
        "faint": minimal_attack(network, cup),
        "aimed": Attacker(network, cup[None]).run(pgd, [OSTRICH], [0])[0],
        "foreign": Attacker(victims.load("resnet50"), cup[None]).run(fgsm, [ESPRESSO], [0])[0],
    }


@pytest.mark.slow
def test_an_incident_from_the_scan_to_the_repair_and_the_report(cups, tmp_path):
    uploads = tmp_path / "uploads"
    for name, pixels in cups.items():
        save(uploads / f"{name}.png", pixels)
    save(uploads / "saved.jpg", cups["aimed"], quality=90)
    options = ["--classifier", "resnet18", "--repair", tmp_path / "mended"]
    found = rows("scan", uploads, *options, "--report", tmp_path / "r.html")
    restored = {name: row["restored_prediction_name"] for name, row in found.items()}
    assert restored == dict.fromkeys(found, "espresso")
    assert all((x["p_value"] <= 0.01) == (x["verdict"] == "adversarial") for x in found.values())
    photo, faint, aimed, foreign, saved = map(found.get, [*map("{}.png".format, cups), "saved.jpg"])
    assert (photo["verdict"], photo["target"], photo["evidence"]) == ("clean", None, [])
    assert (photo["reason"], photo["repaired"]) == ("Not an attack on this model.", None)
    assert all("classifier" in row["evidence"] for row in (faint, aimed, saved))
    assert (aimed["target"], aimed["target_name"]) == (OSTRICH, "ostrich")
    assert [row["own_network"] for row in (photo, aimed, foreign)] == [None, "yes", "cannot tell"]
    assert aimed["victim"] == "resnet18"

    with Image.open(tmp_path / "mended" / "saved.jpg") as copy:
        assert (copy.format, copy.size, saved["recovered"]) == ("JPEG", (224, 224), True)
        assert victims.load("resnet18")(as_tensor(np.array(copy)[None])).argmax() == ESPRESSO
    page = (tmp_path / "r.html").read_text()
    assert "it says <strong>espresso (967)" in page
    assert page.count('class="map-classifier"') >= 3


@pytest.mark.slow
def test_an_attack_is_found_whichever_way_the_loader_turns_the_image(cups, tmp_path):
    for name, pixels in ("stored", cups["aimed"]), ("turned", np.rot90(cups["aimed"])):
        save(tmp_path / f"{name}.png", pixels, exif=turned())
    findings = list(scan_files(tmp_path, classifier="resnet18", group=False))
    assert [finding.reading for finding in findings] == [(), ("rotated",)]
    said = {(x.testimony.prediction, x.testimony.restored_prediction) for x in findings}
    assert said == {(OSTRICH, ESPRESSO)}


def test_an_attack_that_shows_only_on_a_background_or_once_brightened_is_found(tmp_path):
    from imagecodecs import png_encode

    veil = np.dstack([np.zeros_like(clean()), 255 - attacked(8)[..., 1]])
    assert scan(encoded(veil)).p_value is not None  # its stored colours are flat black
    (tmp_path / "a.png").write_bytes(png_encode(attacked(8).astype(np.uint16) << 4))
    (finding,) = scan_files(tmp_path)
    assert (finding.outcome, finding.reading) == ("adversarial", ("stretched",))


def test_every_kind_of_input_gets_one_verdict_in_any_thread(tmp_path):
    pixels, guard = attacked(8)[:96, :96], Guard(toy_images.victim())
    save(tmp_path / "a.png", pixels)
    tensor = torch.tensor(pixels).permute(2, 0, 1) / 255
    inputs = [tmp_path / "a.png", encoded(pixels), Image.fromarray(pixels), pixels, tensor]
    with ThreadPoolExecutor(4) as threads:
        verdicts = list(threads.map(guard.scan, inputs * 2))
    assert verdicts == [scan(pixels, classifier=toy_images.victim())] * 10


def test_the_scanner_and_the_fusion_share_the_rate(monkeypatch):
    """Two independent tests with uniform p-values are the worst case."""
    rng, guard = np.random.default_rng(0), Guard(toy_images.BLIND, fpr=0.2)

    def examine_all(self, images, fpr):
        p_value = rng.random()
        return [(Verdict("adversarial" if p_value <= fpr else "clean", p_value=p_value), None)]

    response = Response(np.zeros(2), np.zeros((len(PROBES), 2)))
    monkeypatch.setattr(Response, "measure", lambda *_: response)
    monkeypatch.setattr(gradients, "white_box_evidence", lambda *_: 0)
    monkeypatch.setattr(Scanner, "examine_all", examine_all)
    monkeypatch.setattr(Fusion, "log_p_value", lambda *_: np.log(rng.random()))
    found = [guard.examiner.examine(Frame(clean()[:8, :8])).verdict for _ in range(400)]
    assert 0.14 < np.mean([each.verdict == "adversarial" for each in found]) < 0.25
    assert all((x.p_value <= 0.2) == (x.verdict == "adversarial") for x in found)


def test_a_named_model_is_opened_once():
    assert Guard(toy_images.VICTIM).classifier is Guard(toy_images.VICTIM, fpr=0.1).classifier


def test_a_benign_image_costs_three_passes_of_a_stable_model():
    network, passes = toy_images.blind().eval(), []
    network.register_forward_hook(lambda _, inputs, output: passes.append(len(output)))
    assert (scan(clean(), classifier=network).verdict, sum(passes)) == ("clean", 3)


def test_each_frame_of_an_animation_gets_a_verdict():
    frames = {"save_all": True, "append_images": [Image.fromarray(attacked(8))]}
    verdicts = scan_batch(encoded(clean(), **frames), classifier=toy_images.BLIND)
    assert [each.verdict for each in verdicts] == ["clean", "adversarial"]


def test_an_encoder_of_ones_own_names_no_class():
    verdict = scan(attacked(8), classifier=toy_images.victim(), encoder=True)
    assert (verdict.verdict, verdict.prediction, verdict.target) == ("adversarial", None, None)


def test_a_stable_map_of_features_clears_nothing_that_the_pixels_do_not():
    upload, pooling = encoded(clean()[:64, :64], "jpeg", quality=20), torch.nn.AvgPool2d(4)
    assert scan(upload, classifier=toy_images.BLIND).verdict == "clean"
    assert scan(upload, classifier=pooling).reason == scan(upload, fpr=0.005).reason is not None


def test_a_small_file_of_many_pixels_is_refused_from_its_header():
    Image.new("1", (8000, 8000)).save(bomb := BytesIO(), "png")
    with pytest.raises(UserError, match=r"52 megapixels.*max_pixels"):
        scan(bomb.getvalue())
    with pytest.raises(UserError, match="max_pixels"):
        scan(clean(), max_pixels=100)


def test_a_slow_model_is_stopped_at_its_next_pass(tmp_path):
    network, passes = toy_images.victim().eval(), []
    network.register_forward_hook(lambda *_: passes.append(time.sleep(0.3)))
    with pytest.raises(UserError, match=r"time limit of 0\.2 seconds"):
        Guard(network, timeout=0.2).scan(clean())
    assert len(passes) <= 1
    np.save(tmp_path / "a.npy", clean())
    assert "time limit" in next(scan_files(tmp_path, classifier=network, timeout=0.2)).error


def crops(count):
    return [clean()[top : top + 64, 40:104] for top in range(count)]


def test_a_saved_guard_keeps_its_calibration_and_knows_its_model(tmp_path):
    guard = Guard(toy_images.VICTIM, clean=crops(20), fpr=0.05)
    guard.save(path := tmp_path / "a.guard")
    probe = clean()[:64, :64]
    assert Guard.load(path, toy_images.victim()).scan(probe) == guard.scan(probe)
    assert guard.fusions.encoders.log_p_value(0) != Guard().fusions.encoders.log_p_value(0)
    with pytest.raises(UserError, match="does not hold"):  # a file must not import code
        Guard.load(path)
    with pytest.raises(UserError, match="another model"):
        Guard.load(path, toy_images.BLIND)


def test_a_guard_of_version_1_opens(samples):
    guard = Guard.load(samples / "guard_v1.safetensors", toy_images.VICTIM)
    assert (guard.fpr, guard.scan(attacked(8)).verdict) == (0.05, "adversarial")


def test_a_calibration_leaves_out_attacks_and_needs_enough_images(notes):
    with pytest.raises(UserError, match=r"needs 20 .* gave 3"):
        Guard(toy_images.VICTIM, clean=[*crops(3), attacked(8)])
    assert notes[-1].startswith("1 of the clean images")
    with pytest.raises(UserError, match="Give `classifier`"):
        Guard(clean=crops(3))


def test_a_calibration_draws_from_all_of_a_large_set(tmp_path):
    numbered = np.arange(11, dtype=np.uint8)[:, None, None, None] * np.ones((8, 8, 3), np.uint8)
    np.save(tmp_path / "a.npy", numbered[:7])
    (tmp_path / "b07.txt").write_text("a label, which counts for nothing")
    for number in range(7, 11):
        save(tmp_path / f"b{number:02}.png", numbered[number])
    assert [x.pixels[0, 0, 0] for x in sample_frames(tmp_path, 4, ReadOptions())] == [0, 3, 6, 9]

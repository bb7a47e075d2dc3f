import shutil

import numpy as np
import pytest
from PIL import Image
from toy_images import write_photos

from attack_attribution.images import photos
from forensic_core.errors import UserError


def test_a_split_keeps_copies_together_and_ignores_names(tmp_path):
    split = photos.split(write_photos(tmp_path, 10))
    shutil.copy(tmp_path / "0.png", tmp_path / "copy.PNG")
    (tmp_path / "3.png").rename(tmp_path / "renamed.png")
    (tmp_path / "notes.txt").write_text("not a photo")
    again = photos.split(photos.find(tmp_path))

    def digests(parts):
        return [[photo.digest for photo in part] for part in vars(parts).values()]

    assert digests(again) == digests(split)
    assert [len(part) for part in digests(split)] == [5, 1, 4]
    assert len({digest for part in digests(split) for digest in part}) == 10


def test_tiles_take_every_photo_in_turn_and_never_repeat():
    sources = photos.samples()[:3]
    views = photos.tiles(sources, 128, 100)
    assert len(set(views)) == len(views) == 12
    assert [view.photo for view in views[:6]] == sources * 2
    assert photos.tiles(sources, 128, 2) == views[:2]
    assert photos.tiles(sources, 128) == views[:3]


def test_a_view_is_a_crop_of_the_squashed_photo():
    photo = photos.samples()[0]
    squashed = np.array(Image.open(photo.path).resize((256, 256), Image.Resampling.BICUBIC))
    np.testing.assert_array_equal(photos.View(photo, 64, 128, 0).pixels(), squashed[:64, 128:192])


def test_unusable_photos_are_named(tmp_path):
    with pytest.raises(UserError, match="not a folder of photos"):
        photos.find(tmp_path)
    small = write_photos(tmp_path, 2)
    with pytest.raises(UserError, match="at least 3"):
        photos.split(small)
    with pytest.raises(UserError, match=r"0\.png is too small"):
        photos.View(small[0], 64, resize=None).pixels()
    (tmp_path / "broken.jpg").write_bytes(b"junk")
    with pytest.raises(UserError, match=r"broken\.jpg"):
        photos.View(photos.Photo.at(tmp_path / "broken.jpg")).pixels()


def test_a_split_without_a_test_part_shares_no_photo():
    split = photos.split(photos.samples() * 2, validation=0.2, test=0)
    assert (len(split.train), len(split.validation), split.test) == (8, 2, [])
    assert not set(split.train) & set(split.validation)

"""Writing image files, and running `telltrace image` on them."""

import json
from io import BytesIO
from pathlib import Path

from attacked_images import attacked, clean
from PIL import ExifTags, Image
from typer.testing import CliRunner

from telltrace.app import app

MARKUP = "<img src=x onerror=alert(1)>.png"


def telltrace(*arguments):
    return CliRunner().invoke(app, ["image", *map(str, arguments)], catch_exceptions=False)


def rows(*arguments):
    """The command's JSON rows, by file name."""
    lines = telltrace(*arguments, "--format", "json").stdout.splitlines()
    return {Path(row["path"]).name: row for row in map(json.loads, lines)}


def save(path, pixels, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)


def encoded(picture, format="PNG", **options):
    picture = picture if isinstance(picture, Image.Image) else Image.fromarray(picture)
    picture.save(file := BytesIO(), format, **options)
    return file.getvalue()


def turned(orientation=6):
    """EXIF data with a rotation."""
    (exif := Image.Exif())[ExifTags.Base.Orientation] = orientation
    return exif


def mixed_uploads(folder):
    """Write an attack, its original, and files that are too small, broken and no image."""
    save(folder / MARKUP, attacked(8))
    save(folder / "clean.PNG", clean())
    save(folder / "small.bmp", clean()[:15])
    (folder / "broken.jpg").write_text("no image")
    (folder / "notes.txt").write_text("passed over")
    return folder

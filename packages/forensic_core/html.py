"""Self-contained HTML reports: no script, no request, and every value escaped."""

import base64
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from PIL import Image

from forensic_core.errors import UserError

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def render_page(package: str, template: str, **context: Any) -> str:
    """Fill `template`, from `package`'s `templates` folder; it extends "page.html" (`title`)."""
    loader = ChoiceLoader([PackageLoader(package), PackageLoader("forensic_core")])
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    return environment.get_template(template).render(context)


def check_destination(path: Path) -> None:
    """Refuse, before any work, a report name that could replace one of the user's inputs."""
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise UserError(f"A report is an HTML file, and {path} is not. End its name with .html.")


def data_uri(picture: "Figure | Image.Image | bytes", format: str = "png") -> str:
    """A figure, an image or an encoded file's bytes, for the `src` of an `img`."""
    if isinstance(picture, Image.Image):
        buffer = BytesIO()
        picture.save(buffer, format)
        picture = buffer.getvalue()
    elif not isinstance(picture, bytes):
        from forensic_core.plots import png

        picture = png(picture)
    return f"data:image/{format};base64,{base64.b64encode(picture).decode()}"

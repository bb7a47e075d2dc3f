"""Model files: safetensors, with the methods' settings and structure as JSON in its header.

Loading one runs no code from it. The file names the classes to rebuild, and only `Method`
subclasses are accepted, from Telltrace's packages or from a module that is already imported.
"""

import importlib
import json
import sys
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save as serialise

from forensic_core.errors import UserError, require_version
from forensic_core.estimator import Method
from forensic_core.files import atomic

FORMAT_VERSION = 1
OWN_PACKAGES = ("attack_attribution", "traffic_fingerprinting", "forensic_core")
M = TypeVar("M", bound=Method)


def save(path: Path | str, method: Method) -> None:
    arrays: dict[str, np.ndarray] = {}
    document = {"format_version": FORMAT_VERSION, "model": _encode(method, arrays)}
    with atomic(Path(path)) as draft:
        draft.write_bytes(serialise(arrays, {"telltrace": json.dumps(document)}))


def load(path: Path | str, expected: type[M] | Any) -> M:
    """The method stored at `path`, which must be an instance of `expected`."""
    if not Path(path).is_file():
        raise UserError(f"There is no model file at {path}.")
    try:
        with safe_open(path, framework="numpy") as file:
            document = json.loads((file.metadata() or {})["telltrace"])
            require_version(str(path), document["format_version"], FORMAT_VERSION)
            method = _decode(document["model"], file)
    except (SafetensorError, LookupError, TypeError, ValueError, RecursionError) as error:
        raise UserError(
            f"{path} is not a Telltrace model file, or is damaged ({error}). "
            "Give a file that a `train` command wrote."
        ) from error
    if not isinstance(method, expected):
        raise UserError(
            f"{path} holds a {type(method).__name__}, and this needs a {expected.__name__}. "
            "Give a model that was trained for this job."
        )
    return method


def is_model_file(path: Path) -> bool:
    """Whether Telltrace wrote this file, so that training may replace it."""
    try:
        with safe_open(path, framework="numpy") as file:
            return "telltrace" in (file.metadata() or {})
    except (SafetensorError, OSError):
        return False


def check_destination(path: Path) -> None:
    """Refuse, before any training, to write a model over something that is not one."""
    if path.exists() and not is_model_file(path):
        raise UserError(f"{path} exists and is not a Telltrace model. Choose another output name.")


def _encode(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """JSON scalars and lists stand for themselves; all else is a one-key object naming its kind."""

    def each(values: Any) -> list[Any]:
        return [_encode(item, arrays) for item in values]

    match value:
        case np.generic():
            return value.item()
        case None | bool() | int() | float() | str():
            return value
        case list():
            return each(value)
        case tuple():
            return {"tuple": each(value)}
        case dict():
            return {"dict": [each(pair) for pair in value.items()]}
        case bytes():
            return {"bytes": _encode(np.frombuffer(value, np.uint8), arrays)}
        case np.ndarray() if value.dtype.kind in "OUT":
            return {"strings": value.tolist()}
        case np.ndarray():
            name = str(len(arrays))
            arrays[name] = np.asarray(value, order="C")
            return {"array": name}
        case Method():
            learned = {name: item for name, item in vars(value).items() if name.endswith("_")}
            kind = type(value)
            header = [kind.__module__, kind.__name__, kind.version]
            return {"method": [*header, *each([value.get_params(), learned])]}
        case _ if getattr(value, "format", None) == "csr":
            return {"csr": each([(value.data, value.indices, value.indptr), value.shape])}
    raise TypeError(f"A model file cannot hold a {type(value).__name__}")


def _decode(node: Any, file: Any) -> Any:
    if isinstance(node, list):
        return [_decode(item, file) for item in node]
    if not isinstance(node, dict):
        return node
    ((kind, content),) = node.items()
    content = _decode(content, file)
    match kind:
        case "tuple":
            return tuple(content)
        case "dict":
            return dict(content)
        case "bytes":
            return np.asarray(content).tobytes()
        case "strings":
            return np.array(content, dtype=str)
        case "array":
            return file.get_tensor(content)
        case "csr":
            from scipy.sparse import csr_array

            matrix = csr_array(content[0], shape=content[1])
            matrix.check_format()
            return matrix
        case "method":
            return _rebuild(*content)
    raise ValueError(f"unknown entry {kind!r}")


def _rebuild(
    module: str, name: str, version: int, settings: dict[str, Any], learned: dict[str, Any]
) -> Method:
    if module.partition(".")[0] in OWN_PACKAGES:
        try:
            importlib.import_module(module)
        except ModuleNotFoundError as error:
            raise UserError(f"This model needs {error.name}, which is not installed.") from error
    kind = vars(sys.modules[module])[name]
    if not (isinstance(kind, type) and issubclass(kind, Method)):
        raise ValueError(f"{name} is not a method")
    require_version(f"The model's {name}", version, kind.version)
    method = kind(**settings)
    vars(method).update({name: value for name, value in learned.items() if name.endswith("_")})
    return method

import json
import pickle
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import save_file
from scipy.sparse import csr_array

from forensic_core import model_file
from forensic_core.errors import UserError
from forensic_core.estimator import Classifier, Method


@dataclass(kw_only=True)
class Holder(Method):
    widths: tuple[int, ...] = (1, 2)


def round_trip(state, folder):
    holder = Holder(widths=(3,))
    holder.state_ = state
    model_file.save(folder / "model", holder)
    loaded = model_file.load(folder / "model", Holder)
    assert loaded == holder
    return loaded.state_


scalars = st.none() | st.integers() | st.floats(allow_nan=False) | st.text() | st.binary()


@given(
    st.recursive(
        scalars, lambda x: st.lists(x) | st.tuples(x) | st.dictionaries(st.text(), x), max_leaves=8
    )
)
def test_plain_state_comes_back_as_it_was(tmp_path, state):
    assert round_trip(state, tmp_path) == state


def test_arrays_and_nested_methods_come_back(tmp_path):
    turned = np.arange(6, dtype=np.float16).reshape(2, 3).T
    state = [turned, np.array(["é", "b"]), csr_array(np.eye(2)), Holder(), np.array(3)]
    dense, names, sparse, inner, scalar = round_trip(state, tmp_path)
    np.testing.assert_array_equal(dense, turned, strict=True)
    assert (list(names), inner, scalar.shape) == (["é", "b"], Holder(), ())
    assert (sparse.toarray() == np.eye(2)).all()


def method(module, name, version=1):
    return {"method": [module, name, version, {"dict": []}, {"dict": []}]}


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"format_version": 99}, "Upgrade Telltrace"),
        ({"model": method(__name__, "Holder", version=2)}, "Upgrade Telltrace"),
        ({"model": method("builtins", "dict")}, "not a method"),
        ({"model": method("this", "s")}, "not a Telltrace model"),
        ({"model": method(__name__, "Holder")}, "holds a Holder"),
    ],
)
def test_foreign_and_newer_files_are_refused(tmp_path, document, message):
    header = {"telltrace": json.dumps({"format_version": 1} | document)}
    save_file({"0": np.zeros(1)}, tmp_path / "model", header)
    with pytest.raises(UserError, match=message):
        model_file.load(tmp_path / "model", Classifier)


@pytest.mark.parametrize("content", [b"", pickle.dumps({"a": 1})])
def test_other_files_are_neither_loaded_nor_replaced(tmp_path, content):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(UserError, match="not a Telltrace model"):
        model_file.load(tmp_path / "file", Method)
    with pytest.raises(UserError, match="Choose another output name"):
        model_file.check_destination(tmp_path / "file")

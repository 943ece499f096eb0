"""Footprints from NumPy, TIFF and MATLAB files, and from CaImAn's HDF5. Nothing is ever unpickled."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from ...tree.footprints import shared_with_next
from ..formats import open_image
from ..formats.file import chosen_image, split_name
from ..images import FilePart

_DIMS = ("dims", "estimates/dims", "params/data/dims")  # where CaImAn states the image's shape
_PICKLE = (
    "it is a pickle, as suite2p's stat.npy is, and could run code. Use suite2p's Fall.mat, or load the list "
    "yourself and call build_tree(footprints=stat, shape=(Ly, Lx))."
)


def read_footprint_file(path: Path, part: FilePart) -> tuple[dict[str, Any], str]:
    """The keywords of `build_tree`, and the unit of a pixel."""
    if part.axes not in ("", "NYX", "YXN"):
        raise ValueError(f"the --axes of footprints are NYX or YXN, not {part.axes}.")
    file = split_name(path)[0]
    suffix = file.suffix.lower()
    if suffix in (".tif", ".tiff"):
        stack = open_image(path).levels[0]
        found = _of_stack(np.asarray(stack[(slice(None),) * stack.ndim]), part)
    elif suffix in (".npy", ".npz"):
        found = _of_numpy(path, part)
    else:
        import h5py

        if h5py.is_hdf5(file):
            with h5py.File(file) as store:
                found = _of_caiman(store) if "estimates" in store else _of_hdf5(path, store, part)
        else:
            found = _of_matlab(path, part)
    if part.dims:
        found["shape"] = part.dims
    if found.get("shape") is None:
        raise ValueError("it holds a matrix, but not the image's shape. Give that as --dims HEIGHT,WIDTH.")
    return found, "px"


def _of_stack(stack: Any, part: FilePart) -> dict[str, Any]:
    if stack.ndim == 2:
        return {"footprints": stack}
    if part.axes == "YXN":
        stack = np.moveaxis(stack, -1, 0)
    elif not part.axes and shared_with_next(stack) > 0.5 > shared_with_next(np.moveaxis(stack, -1, 0)):
        raise ValueError(
            f"the objects of this {stack.shape} stack seem to lie along its last axis. "
            "Give --axes YXN if they do, and --axes NYX if not."
        )
    return {"footprints": stack, "shape": stack.shape[1:]}


def _of_numpy(path: Path, part: FilePart) -> dict[str, Any]:
    file = split_name(path)[0]
    try:
        arrays = np.load(file, mmap_mode="r", allow_pickle=False)
    except ValueError as error:
        raise ValueError(
            _PICKLE if "pickle" in str(error) or "Python objects" in str(error) else error
        ) from None
    if isinstance(arrays, np.ndarray):
        return _of_stack(arrays, part)
    with arrays:
        if {"format", "data", "shape"} <= arrays.keys():
            return {"footprints": _checked(sparse.load_npz(file)), "shape": _stated_shape(arrays)}
        return _of_variables(path, dict(arrays), part)


def _of_matlab(path: Path, part: FilePart) -> dict[str, Any]:
    from scipy.io import loadmat

    variables = loadmat(split_name(path)[0])
    if not {"stat", "ops"} <= variables.keys():
        return _of_variables(path, variables, part)
    suite2p = loadmat(path, variable_names=["stat", "ops"], simplify_cells=True)
    stat, ops = suite2p["stat"], suite2p["ops"]
    found = {"footprints": [stat] if isinstance(stat, dict) else stat, "shape": (ops["Ly"], ops["Lx"])}
    return found | ({"measurements": {"iscell": variables["iscell"][:, 0]}} if "iscell" in variables else {})


def _of_variables(path: Path, variables: Mapping[str, Any], part: FilePart) -> dict[str, Any]:
    values = variables[_chosen(path, {k: np.ndim(v) > 2 or sparse.issparse(v) for k, v in variables.items()})]
    found = {"footprints": _checked(values)} if sparse.issparse(values) else _of_stack(values, part)
    return {"shape": _stated_shape(variables)} | found


def _chosen(path: Path, likely: dict[str, bool]) -> str:
    """The variable that `path` names, or else the only likely one."""
    names = [name for name in likely if likely[name] or name == split_name(path)[1]]
    if not names:
        raise ValueError("it holds neither a stack of footprints nor a sparse matrix.")
    return names[chosen_image(path, names)]


def _of_caiman(store: Any) -> dict[str, Any]:
    matrix = store["estimates/A"]
    if isinstance(matrix, Mapping):
        arrays = tuple(matrix[name][()] for name in ("data", "indices", "indptr"))
        matrix = _checked(sparse.csc_array(arrays, tuple(matrix["shape"][()])))
    elif matrix.ndim == 2:
        matrix = matrix[()]
    else:
        raise ValueError("its estimates have no footprints.")
    found = {"footprints": matrix, "shape": _stated_shape(store)}
    if (accepted := store.get("estimates/idx_components")) is not None and accepted.ndim:
        found["measurements"] = {"accepted": np.isin(np.arange(matrix.shape[1]), accepted[()]) * 1}
    return found


def _of_hdf5(path: Path, store: Any, part: FilePart) -> dict[str, Any]:
    """Plain HDF5, or MATLAB's format 7.3, which reverses the axes."""
    likely = {name: "MATLAB_sparse" in x.attrs or getattr(x, "ndim", 0) > 2 for name, x in store.items()}
    values = store[_chosen(path, likely)]
    if "MATLAB_sparse" in values.attrs:
        data, rows, starts = (values[name][()] for name in ("data", "ir", "jc"))
        size = int(values.attrs["MATLAB_sparse"]), len(starts) - 1
        matrix = sparse.csc_array((data, rows.astype(np.int64), starts.astype(np.int64)), size)
        return {"footprints": _checked(matrix), "shape": _stated_shape(store)}
    stack = values.astype(np.float32)[()]
    return _of_stack(
        stack.T if path.suffix.lower() == ".mat" or "MATLAB_class" in values.attrs else stack, part
    )


def _stated_shape(variables: Mapping[str, Any]) -> tuple[int, ...] | None:
    """CaImAn's `dims`, or CNMF-E's `d1` and `d2`. CaImAn saves what it does not know as text."""
    for names in (*([name] for name in _DIMS), ["d1", "d2"]):
        if all(name in variables for name in names):
            sides = np.concatenate([np.ravel(variables[name][()]) for name in names])
            if sides.dtype.kind in "iuf":
                return tuple(sides.astype(int).tolist())
    return None


def _checked(matrix: Any) -> Any:
    """SciPy's compiled loops trust the indices."""
    if hasattr(matrix, "check_format"):
        matrix.check_format()
    return matrix

"""What the manual takes a reader to have: small files and variables, by the names that it uses."""

import json
from functools import cache, partial
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import shapely
import tifffile
import zarr
from PIL import Image
from scipy import sparse
from skimage.segmentation import expand_labels

import napari_regionmatch as rm
from benchmarks.planes import tissue
from napari_regionmatch.parts.sample import NAMES, larva
from napari_regionmatch.samples import cell_pair

LARVAE = [larva(seed, angle=0, side=96) for seed in range(3)]


@cache
def day(number):
    """The image and the mask of one dish, which turns a little from day to day."""
    pair = cell_pair(shape=(176, 176), angle=3 * number, bend=1)
    image, mask = (pair.image_b, pair.labels_b) if number else (pair.image_a, pair.labels_a)
    return image, mask.astype(np.uint16)


def image(number):
    return day(number)[0]


def mask(number):
    return day(number)[1]


def cells(number):
    return expand_labels(mask(number), 3)


def stack():
    return tissue((20, 130, 130), np.random.default_rng(0), packed=False).astype(np.uint16)


def tree(number):
    return rm.build_tree(image(number), labels=mask(number))


@cache
def corrected(number=1):
    matching = rm.match(tree(0), tree(number))
    for match_id in matching.table().dropna(subset=["label_a", "label_b"])["match_id"].unique()[:6]:
        matching = rm.accept(matching, match_id)
    return matching


def centres(number):
    found = tree(number)
    return found.moments.centroid[found.mask_index >= 0]


def array(make, *arguments):
    """What writes `make(*arguments)` in the format that a path's name asks for."""

    def write(path):
        if path.suffix == ".png":
            Image.fromarray(make(*arguments)).save(path)
        elif path.suffix == ".zarr":
            ome_zarr(path, make(*arguments))
        else:
            tifffile.imwrite(path, make(*arguments))

    return write


def ome_zarr(path, pixels):
    scale = [{"type": "scale", "scale": [1, 1, 1]}]
    axes = [{"name": "c", "type": "channel"}, *({"name": name, "type": "space"} for name in "yx")]
    about = {"version": "0.4", "axes": axes, "datasets": [{"path": "0", "coordinateTransformations": scale}]}
    attributes = {"multiscales": [about], "omero": {"channels": [{"label": "DAPI"}]}}
    zarr.create_group(path, zarr_format=2, attributes=attributes).create_array("0", data=pixels[None])


def movie(make, path):
    about = {"axes": "TYX", "Channel": {"Name": "DAPI"}}
    tifffile.imwrite(path, np.stack([make(k) for k in range(4)]), ome=True, metadata=about, photometric=1)


def folder(files):
    def write(path):
        for name, writer in files.items():
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            writer(path / name)

    return write


def text(content):
    return lambda path: path.write_text(content)


def wells(number):
    return folder({"B07.tif": array(image, number), "B07_masks.tif": array(mask, number)})


def marks(path):
    rows = []
    for k, example in enumerate(LARVAE):
        tifffile.imwrite(path.with_name(f"larva{k}.tif"), example.image)
        rows += [(f"larva{k}.tif", name, *point) for name, point in zip(NAMES, example.points)]
    pd.DataFrame(rows, columns=["image", "part", "row", "column"]).to_csv(path, index=False)


def spots(path):
    pd.DataFrame(LARVAE[2].points, columns=["row", "column"]).assign(specimen="one").to_csv(path, index=False)


def cell_table(number, path):
    table = pd.DataFrame(centres(number), columns=["y_centroid", "x_centroid"]).rename("cell-{}".format)
    getattr(table.rename_axis("cell_id"), f"to_{path.suffix[1:]}")(path)


def outlines(number, path):
    discs = shapely.buffer(shapely.points(centres(number)[:, ::-1]), 7)
    path.write_text(json.dumps([{"type": "Feature", "geometry": disc.__geo_interface__} for disc in discs]))


def caiman(number, path):
    matrix = sparse.csc_array(mask(number).ravel("F")[:, None] == np.unique(mask(number))[1:], dtype=float)
    with h5py.File(path, "w") as store:
        store.update({f"estimates/A/{k}": getattr(matrix, k) for k in ("data", "indices", "indptr", "shape")})
        store["dims"] = mask(number).shape


def suite2p(path):
    np.save(path, [{"ypix": [k, k], "xpix": [1, 2], "lam": [1, 1]} for k in range(3)])
    np.save(path.with_name("ops.npy"), {"Ly": 4, "Lx": 5})
    np.save(path.with_name("iscell.npy"), [[1, 0.9], [0, 0.1], [1, 0.8]])


def _of_days(make, *names):
    return {name: array(make, number) for number, name in enumerate(names)}


FILES = {
    **_of_days(image, "monday.tif", "friday.tif"),
    **_of_days(image, "section1.tif", "section2.tif"),
    **_of_days(image, "section.tif"),
    **_of_days(image, "round1.ome.zarr", "round2.ome.zarr"),
    **_of_days(image, "he.ome.zarr", "ki67.ome.zarr"),
    **_of_days(mask, "monday_masks.tif", "friday_masks.tif"),
    **_of_days(mask, "a.tif", "b.tif"),
    **_of_days(mask, "nuclei1.tif", "nuclei2.tif"),
    **_of_days(mask, "round1_cells.zarr", "round2_cells.zarr"),
    **_of_days(mask, "day1_masks.tif", "day2_masks.tif", "day3_masks.tif"),
    **_of_days(cells, "cells1.tif", "cells2.tif"),
    "slice_masks.tif": array(lambda: stack()[8].T),
    "stack_masks.tif": lambda path: tifffile.imwrite(path, stack(), imagej=True, metadata={"axes": "ZYX"}),
    "corrected.tif": array(mask, 0),
    "model.tif": array(cells, 0),
    "movie.tif": partial(movie, image),
    "movie.ome.tif": partial(movie, image),
    "movie_masks.tif": partial(movie, mask),
    "monday": wells(0),
    "friday": wells(1),
    "masks/monday": folder({"B07.tif": array(mask, 0)}),
    "masks/friday": folder({"B07.tif": array(mask, 1)}),
    "profiles": folder(_of_days(mask, "1.tif", "2.tif", "3.tif")),
    "rounds": folder(
        _of_days(image, "round1.tif", "round2.tif", "round3.tif")
        | _of_days(mask, "round1_cp_masks.png", "round2_cp_masks.png", "round3_cp_masks.png")
    ),
    "embryos": folder({f"{k}.tif": array(getattr, LARVAE[k % 3], "image") for k in range(4)}),
    "plate/*.tif": lambda path: array(getattr, LARVAE[2], "image")(path.with_name("well.tif")),
    "masks/*.tif": lambda path: array(getattr, LARVAE[2], "labels")(path.with_name("well.tif")),
    **{f"{k}.tif": array(getattr, LARVAE[k], "image") for k in (1, 2)},
    **{f"{k}_organs.tif": array(getattr, LARVAE[k], "labels") for k in (1, 2)},
    **dict.fromkeys(["round1.csv", "cells.parquet"], partial(cell_table, 0)),
    **dict.fromkeys(["round2.geojson", "nuclei.geojson"], partial(outlines, 1)),
    **{f"day{k + 1}.hdf5": partial(caiman, k) for k in range(3)},
    **{f"round{k + 1}": folder({"B07.csv": partial(cell_table, k)}) for k in range(2)},
    "he.tif": array(image, 1),
    "plane0/stat.npy": suite2p,
    "marks.csv": marks,
    "spots.csv": spots,
    "monday.csv": lambda path: pd.DataFrame({"label": np.unique(mask(0))[1:], "dose": 1}).to_csv(path),
    "reviewed.regionmatch": lambda path: corrected().save(path),
    "day1.regionmatch": lambda path: corrected(1).save(path),
    "day2.regionmatch": lambda path: corrected(2).save(path),
    "pairs.csv": text(
        "name,image_a,image_b,labels_a,labels_b,genotype\n"
        "B07,monday/B07.tif,friday/B07.tif,monday/B07_masks.tif,friday/B07_masks.tif,wild type\n"
    ),
    "settings.yaml": text("mirror: false"),
}

VARIABLES = {
    "a": partial(tree, 0),
    "b": partial(tree, 1),
    "monday": partial(mask, 0),
    "tuesday": partial(mask, 1),
    "friday": partial(mask, 2),
    "points_a": partial(centres, 0),
    "points_b": partial(centres, 1),
    "corrected_1": partial(corrected, 1),
    "corrected_2": partial(corrected, 2),
    "points": lambda: [example.points[:3] for example in LARVAE],
    "images": lambda: [example.image for example in LARVAE],
    "label_images": lambda: [example.labels for example in LARVAE],
    "image": lambda: LARVAE[0].image,
    "mask": lambda: LARVAE[0].labels,
    "spots": lambda: LARVAE[0].points,
}


class Reader(dict):
    """The namespace of a page's code. A variable that the page does not define is made on first use."""

    def __missing__(self, name):
        return self.setdefault(name, VARIABLES[name]())


def provide(word):
    """Write the file or folder of this name here, if it is one of the reader's and is missing."""
    if word in FILES and not (path := Path(word)).exists():
        path.parent.mkdir(exist_ok=True)
        FILES[word](path)

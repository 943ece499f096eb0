"""Centres, polygons and footprints, in the layouts of the programs that write them."""

import json
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import tifffile
from roifile import ROI_TYPE, ImagejRoi, roiwrite
from scipy import sparse
from scipy.io import savemat
from worked import masks

import napari_regionmatch as rm
from napari_regionmatch.io.lists import read_list

PLACES = [[20.5, 10.25], [5.0, 30.0], [42.0, 7.5]]
ROWS = ["10.25,20.5", "30,5", "7.5,42"]


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def centres(tree, ids):
    return tree.moments.centroid[tree.nodes(ids)]


def areas(tree, ids):
    return tree.moments.area[tree.nodes(ids)]


def table(header, row, name="cells.csv"):
    """Three objects, with `xy` at PLACES, numbered `k` from 1."""
    Path(name).write_text(
        "\n".join([header, *(row.format(xy=xy, k=k) for k, xy in enumerate(ROWS, 1))]), "utf-8"
    )
    return name


@pytest.mark.parametrize(
    ("header", "row", "ids", "sized"),
    [
        (" ,Label,Area,X,Y,Slice", "1{k},blobs.tif,{k}0,{xy},1", [11, 12, 13], True),
        (
            "ImageNumber,ObjectNumber,AreaShape_Area,Location_Center_X,Location_Center_Y,Location_Center_Z",
            "4,{k}0,{k}0,{xy},0",
            [10, 20, 30],
            True,
        ),
        (
            "Image,Object ID,Name,Centroid X µm,Centroid Y µm,Cell: Area µm^2",
            "he.svs,f{k}-9c,Tumor,{xy},{k}0",
            ["f1-9c", "f2-9c", "f3-9c"],
            True,
        ),
        ("Object ID,Centroid X px,Centroid Y px,Area µm^2", "{k},{xy},{k}0", [1, 2, 3], False),
        (
            '"cell_id","x_centroid","y_centroid","cell_area"',
            '"ab-{k}",{xy},{k}0',
            ["ab-1", "ab-2", "ab-3"],
            True,
        ),
        (
            "EntityID,fov,volume,center_x,center_y",
            "401234567890010000{k},,{k}0,{xy}",
            [f"401234567890010000{k}" for k in (1, 2, 3)],
            False,
        ),
        ("label,centroid-1,centroid-0", "00{k},{xy}", ["001", "002", "003"], False),
        ("index,axis-1,axis-0", "{k}0,{xy}", [10, 20, 30], False),
        ("Nuclei on Monday\nX (µm),Y (µm),label", "{xy},tumour", [1, 2, 3], False),
    ],
)
def test_the_columns_of_each_program_are_known(header, row, ids, sized):
    tree = rm.read_points(table(header, row))
    np.testing.assert_allclose(centres(tree, ids), PLACES)
    assert tree.ids_of(tree.nodes(ids)).tolist() == ids
    assert tree.known == ("sizes" if sized else "centres")
    assert not sized or np.allclose(areas(tree, ids), [10, 20, 30])


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz", "t.xlsx", "t.parquet", None])
def test_every_container_gives_the_same_3d_tree(name):
    frame = pd.DataFrame(
        {"cell_id": ["007", "1E5", "NA"], "z": [1, 2, 4], "type": ["T", "B", "T"], "CD3": [0.5, None, 2]}
    )
    frame[["y", "x"]] = PLACES
    if name:
        getattr(frame, {"xlsx": "to_excel", "parquet": "to_parquet"}.get(name[2:], "to_csv"))(
            name, index=False
        )
    tree = rm.read_points(name, spacing=(2, 1, 1)) if name else rm.build_tree(points=frame, spacing=(2, 1, 1))
    np.testing.assert_allclose(centres(tree, frame["cell_id"]), np.c_[[2, 4, 8], PLACES])
    own = tree.measurements.loc[tree.nodes(frame["cell_id"])]
    assert list(own) == ["type", "CD3"] and own["type"].tolist() == ["T", "B", "T"]
    np.testing.assert_array_equal(own["CD3"], [0.5, np.nan, 2])


@pytest.mark.parametrize("ending", ["", "Total,1,1,9\n", "late,1.5,2.5,high\n"])
@pytest.mark.filterwarnings("ignore:Summary rows", "ignore:Line")
def test_a_long_table_is_read_like_a_short_one(ending, monkeypatch):
    monkeypatch.setattr("napari_regionmatch.io.lists.centres._HEAD", 5)
    rows = "".join(f"0{k},{k / 4},{k * k % 17},{k}\n" for k in range(20))
    Path("t.csv").write_text(f"Monday\nid,x,y,CD3\n{rows}{ending}")
    tree = rm.read_points("t.csv")
    assert tree.n_leaves == 20 + ending.startswith("late")
    np.testing.assert_allclose(centres(tree, ["03", "019"]), [[9, 0.75], [4, 4.75]])


def test_columns_and_images_can_be_chosen():
    Path("t.csv").write_text("Frame,tag,east,north\n7,p,1,2\n7,q,3,9\n10,p,5,6\n10,q,8,8\n")
    with pytest.raises(ValueError, match="--coordinates"):
        rm.read_points("t.csv")
    with pytest.raises(ValueError, match=r"Frame has 2 values.*--time"):
        rm.read_points("t.csv", coordinates="east,north")
    tree = rm.read_points("t.csv", coordinates="east,north", ids="tag", time=1)
    np.testing.assert_allclose(centres(tree, ["p", "q"]), [[6, 5], [8, 8]])


def test_slices_may_be_depth_but_four_axes_are_not_guessed_at():
    tree = rm.read_points(table("X,Y,Slice", "{xy},{k}"), coordinates="X,Y,Slice")
    np.testing.assert_allclose(centres(tree, [1, 2, 3]), np.c_[[1, 2, 3], PLACES])
    with pytest.raises(ValueError, match="--coordinates"):
        rm.read_points(table("axis-0,axis-1,axis-2,axis-3", "0,{k},{xy}"))


@pytest.mark.parametrize("name", ["regions_a.geojson", "rois_a.zip"])
def test_our_own_centres_come_back_in_3d(name):
    places, ids = np.c_[[-1.25, 0.5, 7], PLACES], ["p", "007", "q-z7"]
    tree = rm.build_tree(points=places, ids=ids)
    rm.export(rm.Matching(tree, tree), ".", "geojson-a", "rois-a")
    np.testing.assert_allclose(centres(rm.read_points(name), ids), places)


def test_micrometres_are_known_from_the_header():
    assert read_list(table("X µm,Y µm", "{xy}"), "points").unit == "µm"
    assert read_list(table("X,Y", "{xy}"), "points").unit == "px"
    assert rm.read_points(table("X µm,Y µm", "{xy}"), spacing=0.5).spacing == (1, 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,x,y\na,1,2\nb,3,4\nc,5,1\nb,7,8", "b comes more than once"),
        ("id,x,y\na,1,2\n,3,4\nc,5,1", "Row 3 has no id"),
        ("x,y\n1,2\n3,about 4\n5,6", "Line 3 .* 'about 4'"),
        ("x,y\n1,2\n3,\n5,6", "Line 3 .* a number for each"),
    ],
)
def test_a_faulty_table_names_its_fault(text, message):
    Path("t.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        rm.read_points("t.csv")


def test_a_row_without_a_place_keeps_its_number():
    Path("t.csv").write_text("x,y,CD3\n1,2,5\nNaN,NaN,6\n5,6,7")
    with pytest.warns(UserWarning, match="without coordinates"):
        np.testing.assert_allclose(centres(rm.read_points("t.csv"), [1, 3]), [[2, 1], [6, 5]])


def square(x, y, side):
    return [[x, y], [x + side, y], [x + side, y + side], [x, y + side], [x, y]]


def test_qupath_detections_with_holes_and_measurements():
    def feature(name, kind, rings, **more):
        geometry = {"type": "Polygon", "coordinates": rings}
        return {
            "type": "Feature",
            "id": name,
            "geometry": geometry,
            "properties": {"objectType": kind, **more},
        }

    features = [
        feature("all", "annotation", [square(0, 0, 99)]),
        feature("p", "cell", [square(0, 0, 10), square(4, 4, 2)], measurements={"CD3": 2, "Ki67": "NaN"}),
        feature("q", "cell", [square(6, 0, 10)], classification={"name": "Tumor"}, Ki67=1),
    ]
    Path("t.geojson").write_text(json.dumps(features))
    with pytest.warns(UserWarning, match="annotations are left out"):
        tree = rm.read_shapes("t.geojson")
    np.testing.assert_allclose(centres(tree, ["p", "q"]), [[4.5, 4.5], [4.5, 10.5]])
    assert areas(tree, ["p", "q"]).tolist() == [96, 100]
    p, q = tree.measurements.loc[tree.nodes(["p", "q"])].to_dict("records")
    assert p["CD3"] == 2 and np.isnan(p["Ki67"]) and q["classification"] == "Tumor"


def test_imagej_ovals_rectangles_and_polygons():
    box = {"left": 10, "top": 20, "right": 16, "bottom": 24}
    rois = [
        ImagejRoi(name=kind.name, roitype=kind, **box)
        for kind in (ROI_TYPE.OVAL, ROI_TYPE.RECT, ROI_TYPE.LINE)
    ]
    roiwrite("RoiSet.zip", [*rois, ImagejRoi.frompoints([[0.0, 0], [6, 0], [0, 3]], name="0001-0003")])
    with pytest.warns(UserWarning, match="lines and empty shapes"):
        tree = rm.read_shapes("RoiSet.zip")
    np.testing.assert_allclose(areas(tree, ["OVAL", "RECT"]), [6 * np.pi, 24], rtol=0.002)
    np.testing.assert_allclose(centres(tree, ["OVAL", "RECT"]), [[21.5, 12.5]] * 2)
    assert tree.n_leaves == 3


def test_xenium_and_merscope_boundaries():
    import shapely

    corners = [(name, x, y) for name, at in (("b-1", 0), ("a-1", 20)) for x, y in square(at, 2, 4)]
    pd.DataFrame(corners, columns=["cell_id", "vertex_x", "vertex_y"]).to_csv("x.csv.gz", index=False)
    np.testing.assert_allclose(centres(rm.read_shapes("x.csv.gz"), ["b-1", "a-1"]), [[4, 2], [4, 22]])
    shapes = [shapely.Polygon(square(0, 0, side)).wkb for side in (2, 4)]
    pd.DataFrame({"ID": [0, 1], "EntityID": 71, "ZIndex": [0, 1], "Geometry": shapes}).to_parquet("m.parquet")
    with pytest.raises(ValueError, match="--plane, from 0 to 1"):
        rm.read_shapes("m.parquet")
    assert areas(rm.read_shapes("m.parquet", plane=1), [71]) == 16


@pytest.mark.parametrize("name", ["regions_a.geojson", "rois_a.zip"])
@pytest.mark.parametrize("layout", ["flat", "nested", "volume"])
def test_our_own_outlines_come_back(name, layout):
    mask = np.zeros((30, 30), int)
    mask[2:12, 2:12], mask[5:7, 5:8], mask[20:25, 3:9], mask[27:, 27:] = 40, 0, 7, 7
    labels = {"flat": mask, "nested": [mask * 0 + 7, mask], "volume": np.stack([mask.T, mask, mask])}[layout]
    tree, flat = rm.build_tree(labels=labels), rm.build_tree(labels=mask)
    rm.export(rm.Matching(tree, tree), ".", "geojson-a", "rois-a")
    back = rm.read_shapes(name, plane=1 if layout == "volume" else None)
    assert back.n_leaves == 2 and back.measurements is None
    np.testing.assert_allclose(areas(back, [7, 40]), areas(flat, [7, 40]))
    np.testing.assert_allclose(centres(back, [7, 40]), centres(flat, [7, 40]))


STACK = np.zeros((3, 12, 20))
STACK[0, 2, 3:5], STACK[1, 2:4, 4], STACK[2, 9, 17] = [1, 3], [2, 2], 5
MATRIX = sparse.csc_array(STACK.reshape(3, -1, order="F").T)
STAT = [{"ypix": np.nonzero(one)[0], "xpix": np.nonzero(one)[1], "lam": one[one > 0]} for one in STACK]


def hdf5(name, arrays, **attributes):
    with h5py.File(name, "w", userblock_size=512) as store:
        store.update(arrays)
        if attributes:
            store["A"].attrs.update(attributes)


def caiman(name):
    parts = {f"estimates/A/{key}": getattr(MATRIX, key) for key in ("data", "indices", "indptr", "shape")}
    hdf5(name, parts | {"dims": "NoneType", "estimates/dims": [12, 20], "estimates/idx_components": [0, 2]})


FOOTPRINT_FILES = {
    "stack.npy": lambda name: np.save(name, STACK),
    "stack.tif": lambda name: tifffile.imwrite(name, STACK, photometric="minisblack"),
    "stack.npz": lambda name: np.savez(name, footprints=STACK, mean=STACK[0]),
    "cellreg.mat": lambda name: savemat(name, {"allFiltersMat": STACK}),
    "cellreg73.mat": lambda name: hdf5(name, {"A": STACK.T}, MATLAB_class="double"),
    "cnmfe.mat": lambda name: savemat(name, {"A": MATRIX, "d1": 12, "d2": 20}),
    "cnmfe73.mat": lambda name: hdf5(
        name,
        {"A/data": MATRIX.data, "A/ir": MATRIX.indices, "A/jc": MATRIX.indptr, "dims": [[12.0], [20.0]]},
        MATLAB_sparse=240,
    ),
    "Fall.mat": lambda name: savemat(
        name, {"stat": STAT, "ops": {"Ly": 12, "Lx": 20}, "iscell": np.ones((3, 2))}
    ),
    "caiman.hdf5": caiman,
}


def has_the_weighted_centres(tree):
    return np.allclose(centres(tree, [1, 2, 3]), [[2, 3.75], [2.5, 4], [9, 17]]) and tree.shape == (12, 20)


@pytest.mark.parametrize("name", FOOTPRINT_FILES)
def test_footprints_keep_their_weights(name):
    FOOTPRINT_FILES[name](name)
    assert has_the_weighted_centres(rm.read_footprints(name))


def test_caiman_says_which_components_it_accepted():
    caiman("t.hdf5")
    tree = rm.read_footprints("t.hdf5")
    assert tree.measurements["accepted"][tree.nodes([1, 2, 3])].tolist() == [1, 0, 1]


def test_a_matrix_needs_the_shape_of_its_image():
    sparse.save_npz("t.npz", MATRIX)
    with pytest.raises(ValueError, match="--dims"):
        rm.read_footprints("t.npz")
    assert has_the_weighted_centres(rm.read_footprints("t.npz", dims=(12, 20)))


def test_the_list_of_suite2p_is_taken_but_never_unpickled():
    assert has_the_weighted_centres(rm.build_tree(footprints=np.array(STAT), shape=(12, 20)))
    np.save("stat.npy", STAT)
    with pytest.raises(ValueError, match=r"pickle.*build_tree\(footprints=stat"):
        rm.read_footprints("stat.npy")


def discs(centres):
    return np.linalg.norm(np.indices((60, 70)).transpose(1, 2, 0) - centres[:, None, None], axis=-1) < 6


def test_a_stack_is_told_from_a_volume_and_from_its_transpose():
    stack = discs(np.random.default_rng(0).uniform(6, 54, (20, 2)))
    with pytest.raises(ValueError, match="footprints="):
        rm.build_tree(labels=stack)
    assert rm.build_tree(labels=stack, ndim=3).ndim == 3
    assert rm.build_tree(labels=discs(np.linspace([10, 10], [40, 50], 20))).ndim == 3
    assert rm.build_tree(labels=np.stack([np.roll(masks()[0], 11 * k, 0) for k in range(9)])).ndim == 3
    np.save("t.npy", np.moveaxis(stack, 0, -1))
    with pytest.raises(ValueError, match="--axes YXN"):
        rm.read_footprints("t.npy")
    assert rm.read_footprints("t.npy", axes="YXN").shape == (60, 70)


@pytest.mark.parametrize("name", ["t.parquet", "t.csv.gz", "t.geojson", "t.zip", "t.mat", "t.hdf5", "t.npz"])
def test_a_damaged_file_is_named(name):
    Path(name).write_bytes(b"PK\x03\x04 cut short")
    read = rm.read_footprints if name in ("t.mat", "t.hdf5", "t.npz") else rm.read_shapes
    with pytest.raises(ValueError, match=name):
        read(name)

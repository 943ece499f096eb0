"""Take the manual's screenshots, or those that are named, from the built-in samples.

xvfb-run -a -s "-screen 0 1600x1000x24" python docs/images/screenshots.py [alignment ...]
"""

import contextlib
import sys
import tempfile
import time
from pathlib import Path

import napari
import numpy as np
import tifffile
from PIL import Image
from qtpy.QtWidgets import QApplication
from scipy.cluster.vq import kmeans
from scipy.spatial import KDTree

import napari_regionmatch as rm
from napari_regionmatch.samples import cell_pair, growing_tissue
from napari_regionmatch.widgets.__main__ import open_demo
from napari_regionmatch.widgets.common.panels import open_panel
from napari_regionmatch.widgets.review.actions import ACTIONS

HERE = Path(__file__).resolve().parent


def wait(busy=lambda: False):
    """Until `busy` has been false for a second."""
    calm = time.monotonic()
    while time.monotonic() < calm + 1:
        QApplication.processEvents()
        time.sleep(0.02)
        calm = time.monotonic() if busy() else calm


def demo(viewer):
    widget = open_demo(viewer)
    wait(lambda: widget.job.running or widget.view.painting)
    return widget


def screenshot(viewer):
    """The review of the split nearest the middle of A."""
    session = demo(viewer).session
    for name in ("Next", "Accept", "Accept", "Accept"):
        ACTIONS[name](session)
    a, splits = session.matching.tree_a, np.flatnonzero(session.listing.table["kind"] == "split")
    offsets = a.moments.centroid[session.listing.nodes[splits, 0]] - np.divide(a.shape, 2)
    session.go_to(splits[np.linalg.norm(offsets, axis=1).argmin()])
    viewer.scene.camera.zoom = 2.2


def trees(viewer):
    """Made-up cells with nuclei, one of which divides, in 3D."""
    rng, voxels = np.random.default_rng(0), np.indices((72, 72, 72)).reshape(3, -1).T - 36
    seeds = kmeans(rng.permutation(voxels[np.linalg.norm(voxels, axis=1) < 32])[:9000] * 1.0, 24, 1, seed=0)[
        0
    ]
    sides = []
    for centres in (
        seeds,
        np.r_[seeds[1:], seeds[0] + [[0, 0, 5], [0, 0, -5]]] + rng.normal(0, 0.5, (25, 3)),
    ):
        distances, cells = KDTree(centres).query(voxels)
        masks = (cells + 1) * (np.linalg.norm(voxels, axis=1) < 32), (cells + 101) * (distances < 4.5)
        sides.append(rm.build_tree(labels=[mask.reshape(72, 72, 72) for mask in masks]))
    review = open_panel(rm.show(rm.match(*sides), viewer), "Match regions").review
    review.pages.setCurrentWidget(review.trees)
    viewer.dims.ndisplay = 3
    wait()
    review.session.go_to(np.flatnonzero(review.session.listing.table["kind"] == "split")[0])


def tree(viewer):
    viewer.add_image(cell_pair(shape=(256, 256)).image_a, name="nuclei")
    widget = open_panel(viewer, "Segmentation tree")
    widget.run()
    wait(lambda: widget.job.running)
    dimmest = widget.limits.rows[1][1]
    dimmest.value = "500"
    dimmest.native.editingFinished.emit()
    regions = widget.result.hierarchy.children(widget.result.hierarchy.top)
    widget.regions.expand(widget.regions.items.index_of(regions[3]))
    widget.select(regions[2])


def lists(viewer):
    """A split between outlines and named centres."""
    viewer.open_sample("napari-regionmatch", "lists")
    widget = open_panel(viewer, "Match regions")
    widget.run()
    wait(lambda: widget.job.running or widget.view.painting)
    splits = np.flatnonzero(widget.session.listing.table["kind"] == "split")
    widget.session.go_to(splits[0])


def alignment(viewer):
    widget, in_b = demo(viewer), np.array([[150.0, 160], [350, 170], [300, 350]])
    widget.tabs.setCurrentIndex(2)
    wait(lambda: widget.align.busy)
    widget.align.marks.replace(np.array([cell_pair().b_to_a(in_b), in_b]).round())
    widget.align.mode.value = "Overlay"
    wait(lambda: widget.align.busy)


def lineage(viewer):
    sample = growing_tissue()
    before = rm.build_tree(sample.image_a, labels=sample.labels_a)
    after = rm.build_tree(sample.image_b, labels=sample.labels_b)
    rm.show(rm.match(before, after), viewer, heat_map="growth")


def batch(viewer):
    """Five wells, one of which shows another specimen on the second day."""
    wells = [cell_pair(shape=(300, 300), angle=40 * seed, rng=seed) for seed in range(6)]
    for day, side, seeds in (("monday", "a", [0, 1, 2, 3, 4]), ("friday", "b", [0, 1, 2, 5, 4])):
        Path(day).mkdir()
        for number, seed in enumerate(seeds, 2):
            tifffile.imwrite(f"{day}/B0{number}.tif", getattr(wells[seed], f"image_{side}"))
            tifffile.imwrite(f"{day}/B0{number}_masks.tif", getattr(wells[seed], f"labels_{side}"))
    widget = open_panel(viewer, "Match a batch")
    for choice, folder in zip((*widget.form.images, widget.form.out), ("monday", "friday", "plate")):
        choice.line_edit.value = folder
    widget.run()
    wait(lambda: widget.job.running)
    widget.table.setCurrentItem(widget.table.topLevelItem(1))
    widget.open()
    wait(lambda: widget.files_job.running or widget.view.painting)
    open_panel(viewer, "Match a batch")


if __name__ == "__main__":
    for scene in (screenshot, trees, tree, lists, alignment, lineage, batch):
        if scene.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
                window = napari.Viewer()
                window.window.resize(1366, 768)
                scene(window)
                wait()
                picture = Image.fromarray(window.screenshot(canvas_only=False, flash=False)).convert("RGB")
                picture.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=2).save(
                    HERE / f"{scene.__name__}.png"
                )
                window.layers.clear()
                wait()
                window.close()

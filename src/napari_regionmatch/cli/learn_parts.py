"""Learn the parts of a kind of specimen from a few marked examples.

Give a table with the columns image, part, row and column, where image is a file beside the table.
To learn from the points alone, call the first column specimen; 3D points add the column plane.
Or give label images in which one id is the same part in each.

examples:
  regionmatch learn-parts marks.csv --out larva.parts
  regionmatch learn-parts --labels 1_organs.tif 2_organs.tif --images 1.tif 2.tif --out larva.parts
"""

import argparse
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from . import options
from .status import say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    files: dict[str, Any] = {"nargs": "+", "default": [], "type": Path, "metavar": "FILE"}
    parser.add_argument("marks", nargs="?", type=Path, metavar="TABLE", help="the marked points")
    parser.add_argument("--labels", help="label images, one for each example", **files)
    parser.add_argument("--images", help="the images of the label images, in the same order", **files)
    parser.add_argument("--out", required=True, type=Path, metavar="FILE", help="the model to write")
    parser.add_argument("--picture", type=Path, metavar="FILE", help="also draw the graph, as a PNG")
    parser.add_argument(
        "--rotate",
        action=argparse.BooleanOptionalAction,
        help="specimens lie any way up; default: read from the examples",
    )
    parser.add_argument("--mirror", action="store_true", help="specimens may be mirrored")
    options.add_as_typed(parser)
    options.add_axes(parser)


def run(args: argparse.Namespace) -> None:
    import numpy as np

    from ..collection.ordering import partners
    from ..io.images import read_image
    from ..io.marks import aligned_marks, graph_picture, read_marks
    from ..io.outputs import check_file, writing_file
    from ..io.pictures import write_picture
    from ..parts.training import learn_graph, learn_regions

    if bool(args.marks) == bool(args.labels) or (args.marks and args.images):
        raise ValueError("Give either a table of marks, or --labels with or without --images.")
    if args.picture and args.picture.resolve() == args.out.resolve():
        raise ValueError("--out and --picture name the same file.")
    inputs = options.inputs_from(args)
    axes: dict[str, Any] = options.axes_from(args)

    def check_outputs() -> None:
        for path in filter(None, [args.out, args.picture]):
            check_file(path, inputs)

    def pictures(paths: list[Path]) -> list[np.ndarray] | None:
        read = [read_image(path, **axes) for path in paths]
        return [image.data.reshape(*image.shape, -1) for image in read] or None

    shared: dict[str, Any] = {"rotate": args.rotate, "mirror": args.mirror, "channel_axis": -1}
    if args.marks:
        marks = read_marks(args.marks)
        examples = {
            str(name): (rows.iloc[:, 2:].to_numpy(), rows["part"].tolist())
            for name, rows in marks.groupby("specimen", sort=False)
        }
        points, names = aligned_marks(examples)
        paths = [args.marks.parent / name.replace("\\", "/") for name in examples if marks.attrs["images"]]
        inputs += paths
        check_outputs()
        model = learn_graph(points, pictures(paths), names=names, **shared)
    else:
        check_outputs()
        own_axes = {name: value for name, value in axes.items() if name != "channel"}
        masks = [read_image(path, labels=True, **own_axes) for path in args.labels]
        labels = [mask.data for mask in masks]
        images = args.images if args.as_typed else partners(args.labels, args.images)
        model = learn_regions(labels, pictures(images), spacing=masks[0].spacing, **shared)
    with ExitStack() as together:
        model.save(together.enter_context(writing_file(args.out, inputs)))
        if args.picture:
            write_picture(together.enter_context(writing_file(args.picture, inputs)), graph_picture(model))
    say(f"{model.summary()} The model is in {args.out}")

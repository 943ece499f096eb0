"""Files laid out as microscopes write them, for formats that no library writes."""

import io
import json
import re
import struct

import numpy as np
from PIL import Image

_TYPES = {"s": 2, "H": 3, "I": 4, "II": 5, "f": 11}


def _directory(tags, values_at):
    """A TIFF directory's entries, and the values too long for them. `tags` maps codes to (type, values)."""
    entries, spilled = struct.pack("<H", len(tags)), b""
    for code, (kind, values) in sorted(tags.items()):
        data = values.encode() + b"\0" if kind == "s" else struct.pack(f"<{len(values)}{kind[0]}", *values)
        count = len(data) if kind == "s" else len(values) // len(kind)
        if len(data) > 4:
            data, spilled = struct.pack("<I", values_at + len(spilled)), spilled + data
        entries += struct.pack("<HHI4s", code, _TYPES[kind], count, data)
    return entries, spilled


def _strip(shape, offset, size):
    tags = {256: shape[1], 257: shape[0], 273: offset, 278: shape[0], 279: size}
    return {code: ("I", [value]) for code, value in tags.items()}


def write_micromanager(path, planes, summary):
    """`planes` maps (channel, slice, frame, position) to a 16-bit image, in the order of acquisition."""
    summary = json.dumps({"MicroManagerVersion": "2.0.3", **summary}).encode()
    start, body, index = 40 + len(summary), b"", []
    for number, (place, plane) in enumerate(planes.items(), 1):
        offset = start + len(body)
        tags = _strip(plane.shape, offset + 162, plane.nbytes) | {51123: ("s", '{"Camera": "Demo"}')}
        tags |= {code: ("H", [value]) for code, value in {258: 16, 259: 1, 262: 1, 277: 1, 296: 1}.items()}
        tags |= dict.fromkeys([282, 283], ("II", [1, 1]))
        entries, spilled = _directory(tags, offset + 162 + plane.nbytes)
        following = (offset + 162 + plane.nbytes + len(spilled)) * (number < len(planes))
        body += entries + struct.pack("<I", following) + plane.tobytes() + spilled
        index += [*place, offset]
    header = [start, 54773648, start + len(body), 483765892, 0, 99384722, 0, 2355492, len(summary)]
    index_map = struct.pack(f"<{len(index) + 2}I", 3453623, len(planes), *index)
    path.write_bytes(b"II*\0" + struct.pack("<9I", *header) + summary + body + index_map)


def write_ndpi(path, images, pixels_per_cm):
    """`images` maps magnifications, -1 being the macro image, to RGB arrays. Gives each as it decodes."""
    body, decoded = b"II*\0" + struct.pack("<Q", 12), []
    for number, (magnification, image) in enumerate(images.items(), 1):
        Image.fromarray(image).save(stream := io.BytesIO(), "JPEG", subsampling=0, restart_marker_blocks=4)
        decoded.append(np.asarray(Image.open(stream)))
        jpeg = stream.getvalue()
        scan = jpeg.index(b"\xff\xda") + 14
        starts = [scan, *(scan + found.end() for found in re.finditer(rb"\xff[\xd0-\xd7]", jpeg[scan:]))]
        tags = {code: ("H", [value]) for code, value in {259: 7, 262: 6, 277: 3, 296: 3, 65420: 1}.items()}
        tags |= {258: ("H", [8] * 3), 271: ("s", "Hamamatsu"), 530: ("H", [1, 1])}
        tags |= {65421: ("f", [magnification]), 65426: ("I", starts)}
        tags |= dict.fromkeys([282, 283], ("II", [pixels_per_cm, 1]))
        count = len(tags) + 5
        offset = len(body) + 2 + 12 * count + 8 + 4 * count
        entries, spilled = _directory(tags | _strip(image.shape, offset, len(jpeg)), offset + len(jpeg))
        following = (offset + len(jpeg) + len(spilled)) * (number < len(images))
        body += entries + struct.pack("<Q", following) + bytes(4 * count) + jpeg + spilled
    path.write_bytes(body)
    return decoded

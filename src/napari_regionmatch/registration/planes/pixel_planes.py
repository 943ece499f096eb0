"""Where a plane lies in a stack by its pixels: the search between two planes, at several depths at once."""

from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import ndimage as ndi

from ...problem import Problem
from ...progress import report
from ...tree.relief import blurred
from ..judge import Refusal, judge
from ..mapping import DisplacementField
from ..pixels.dense_flow import DenseFlow, follow
from ..pixels.patch_evidence import PixelPose, Proposal
from ..pixels.pixel_search import as_searched, is_allowed, proposal_rounds, weigh
from ..pixels.pyramid import Pyramid
from ..pixels.renderings import grey, renderings
from .depth import TILT, flat_surface
from .section import Section

_ALIKE = 0.6  # the correlation down to which one plane of the stack stands for the next
_MOST_DEPTHS = 16
_FINALISTS, _MOST_REFITS = 4, 3
_SURFACES = 15.0  # nats, for the depth and the tilt that are fitted to the very pixels that give evidence
_WIDTH = 128  # samples along a picture, in which depths are compared
_CELLS = 10  # along the plane, each of which has its own correlation at each depth
_BAND = 1.2, 5.0  # samples: the blurs whose difference is compared
_SLOPES = np.linspace(-1, 1, 13)
_STEEPEST = 2.6 * TILT


class _Tried(NamedTuple):
    section: Section
    pose: PixelPose


def search_by_pixels(problem: Problem) -> tuple[Section, DenseFlow] | Refusal:
    """The section that the plane shows, and the map between the two."""
    stack = max(problem.a, problem.b, key=lambda tree: tree.ndim)
    if min(len(problem.a), len(problem.b)) == 1:
        return Refusal.NO_DETAIL
    volume, level, tried = grey(stack), np.zeros(2), list[_Tried]()
    sections = [
        Section.of(problem, flat_surface(level, k * stack.spacing[0], level), 0) for k in _distinct(volume)
    ]
    views = [next(renderings(section.problem.a, section.problem.b)) for section in sections]
    searches = [proposal_rounds(section.problem, *view) for section, view in zip(sections, views)]
    for rounds in zip(*searches):
        fresh = [
            _Tried(section, replace(pose, needed=needed + _SURFACES))
            for section, view, (proposals, needed) in zip(sections, views, rounds)
            for pose in weigh(proposals, *view)
            if is_allowed(pose, section.problem)
        ]
        fresh.sort(key=lambda each: -each.pose.evidence - each.pose.prominence)
        for _ in range(_FINALISTS):
            if fresh:
                tried.append(best := _refitted(problem, volume, fresh[0]))
                fresh = [each for each in fresh[1:] if not best.pose.agrees_with(each.pose.affine)]
        tried += fresh[:_FINALISTS]  # what chance gives
        # Among so many sections, some pose stands out by chance: prominence earns no discount.
        poses = {as_searched(replace(pose, prominence=0), pose.needed): section for section, pose in tried}
        if not isinstance(found := judge(list(poses)), Refusal):
            pose = found[0].hypothesis
            return poses[pose], replace(follow(pose), probability=found[0].probability)
        if found is Refusal.AMBIGUOUS:
            return found
    return Refusal.UNRELATED


def _band(pictures: np.ndarray) -> np.ndarray:
    near, far = (blurred(pictures, [0] * (pictures.ndim - 2) + [sigma] * 2) for sigma in _BAND)
    return near - far


def _distinct(volume: np.ndarray) -> np.ndarray:
    """The planes to start from: evenly spaced in how much the picture changes, and so few in empty ones."""
    stride = max(volume.shape[1:]) // _WIDTH + 1
    planes = _band(volume[:, ::stride, ::stride]).reshape(len(volume), -1)
    energies = (planes**2).sum(1)
    changes = np.linalg.norm(np.diff(planes, axis=0), axis=1) / np.sqrt(
        2 * np.quantile(energies, 0.75) + 1e-9
    )
    path = np.r_[0, np.cumsum(changes)]
    count = min(int(path[-1] / np.sqrt(1 - _ALIKE)) + 1, _MOST_DEPTHS)
    return np.unique(np.rint(np.interp((np.arange(count) + 0.5) / count * path[-1], path, range(len(path)))))


def _refitted(problem: Problem, volume: np.ndarray, best: _Tried) -> _Tried:
    """Fit the surface to the pose, and the pose to that section, for as long as the evidence grows."""
    for _ in range(_MOST_REFITS):
        report("Finding the plane")
        old = best.pose
        section = Section.of(
            problem, _best_surface(best.section, old if best.section.side else old.inverse, volume), 0
        )
        view: tuple[Pyramid, Pyramid] = next(renderings(section.problem.a, section.problem.b))
        pose = weigh([Proposal(old.affine, old.sign, old.prominence)], *view)[0]
        if pose.evidence > old.evidence and is_allowed(pose, section.problem):
            best = _Tried(section, replace(pose, needed=old.needed))
        if pose.evidence < old.evidence + 1:
            break
    return best


def _best_surface(section: Section, pose: PixelPose, volume: np.ndarray) -> DisplacementField:
    """The flat surface along which the stack correlates best with the plane, which is the pose's A."""
    level = pose.a.nearest(max(np.sqrt(pose.a.extent.prod()) / _WIDTH, pose.size / 2))
    spacing = np.array(section.stack.spacing)
    places = pose.affine(np.moveaxis(np.indices(level.valid.shape), 0, -1) * level.voxel) * spacing[1:].min()
    pixels = np.rint(places / spacing[1:]).astype(int)
    within = pixels.clip(0, np.subtract(volume.shape[1:], 1))
    seen = level.valid & (within == pixels).all(-1)
    own, theirs = (
        pose.sign * _band(level.centred) * seen,
        _band(volume[:, within[..., 0], within[..., 1]]) * seen,
    )

    def by_cell(values: np.ndarray) -> np.ndarray:
        for axis, length in zip((-2, -1), seen.shape):
            values = np.add.reduceat(values, np.arange(0, length, length // _CELLS + 1), axis)
        return values.reshape(*values.shape[:-2], -1)

    energies = [by_cell(side**2) for side in (own, theirs)]
    near, far = (energy + energy.mean() / 4 + 1e-9 for energy in energies)  # empty cells say little
    likeness = by_cell(own * theirs) / np.sqrt(near * far)
    centres = by_cell(np.moveaxis(places, -1, 0)).T / by_cell(np.ones(seen.shape))[:, None]
    middle, depths, slope = centres.mean(0), np.arange(len(volume), dtype=float), np.zeros(2)
    for reach in (_STEEPEST, _STEEPEST / 5):
        slopes = slope + reach * np.array(sorted(product(_SLOPES, repeat=2), key=np.linalg.norm))
        planes = depths[:, None] + (slopes @ (centres - middle).T / spacing[0])[:, None]
        cells = np.broadcast_to(np.arange(len(centres)), planes.shape)
        totals = ndi.map_coordinates(likeness, [planes, cells], order=1, mode="grid-constant").sum(-1)
        row, column = np.unravel_index(totals.argmax(), totals.shape)
        slope, depth = slopes[row], depths[column]
        depths = depth + 2 * _SLOPES
    return flat_surface(middle, depth * spacing[0], slope)

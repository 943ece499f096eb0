"""What each candidate object gains from a partner in the other image."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.special import expit

from ...tree.cut.proposals import LEAST_ODDS, Proposals

_CONCEIVABLE = -7.0  # log odds below which no partner would make a region an object
_FITS = (0.45, 0.85)  # the overlaps between which two regions go from strangers to one object
_WITNESS = 60.0  # how many times likelier a fitting, sure partner is for an object than for another region


def overlaps(a: Proposals, b: Proposals, shared: sparse.csr_array) -> sparse.coo_array:
    """(regions of A, regions of B) intersection over union, within the field that both images show."""
    common = (a.members @ shared @ b.members.T).tocoo()
    seen_a, seen_b = a.members @ shared.sum(1), b.members @ shared.sum(0)
    common.data /= seen_a[common.row] + seen_b[common.col] - common.data
    return common


def supported(a: Proposals, b: Proposals, shared: sparse.csr_array) -> tuple[Proposals, Proposals]:
    """Both sides' candidates, with their odds raised by their best partners. `shared` is between leaves.

    Nothing is taken from a region with no partner, since objects move, divide and leave.
    """
    a, b = a[a.odds > _CONCEIVABLE], b[b.odds > _CONCEIVABLE]
    pairs = overlaps(a, b, shared)
    fits, raised = np.interp(pairs.data, _FITS, (0, 1)), []
    for own, other, rows, partners in ((a, b, pairs.row, pairs.col), (b, a, pairs.col, pairs.row)):
        support, vouched = np.zeros((2, len(own.odds)))
        np.maximum.at(support, rows, fits**2 * expit(other.odds)[partners])
        # Specks and smudges agree as well as cells do, so only a partner that is an object makes one.
        np.maximum.at(
            vouched, rows, fits * np.minimum(other.odds - LEAST_ODDS, LEAST_ODDS - _CONCEIVABLE)[partners]
        )
        # Parts that are surer than their whole are daughters, which no partner can join again.
        divided = np.minimum(np.log(1.001 - own.explained()) - np.log(1.001 - expit(own.odds)), 0)
        odds = np.maximum(own.odds + np.log1p(_WITNESS * support) + divided, LEAST_ODDS + 1e-3)
        raised.append(replace(own, odds=odds)[own.odds + vouched > LEAST_ODDS])
    return raised[0], raised[1]

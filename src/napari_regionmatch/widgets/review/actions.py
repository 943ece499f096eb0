"""The steps of a review. Each is a button in the panel and a key on the result's layers."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from napari.layers import Layer

from ...matching import edits
from ..view.session import Session


class Action(NamedTuple):
    """A step, with its key and tooltip. Calling it does nothing unless it is `possible`."""

    key: str
    about: str
    run: Callable[[Session], None]
    possible: Callable[[Session], object]

    def __call__(self, session: Session) -> None:
        if session.context is not None and self.possible(session):
            self.run(session)


def bind_keys(layer: Layer, session: Session) -> None:
    """Give a layer the keys of all the steps."""
    for action in ACTIONS.values():
        layer.bind_key(action.key, lambda _, action=action: action(session), overwrite=True)
    layer.help = "N: next, A: accept, R: reject, Shift-click: relink, Ctrl-click: join"
    layer.bind_key("Escape", lambda _: session.arm(""), overwrite=True)


def _step(session: Session, step: int) -> None:
    if (row := session.neighbour(step)) >= 0:
        session.keep_place(row)
        session.go_to(row)


def _accept(session: Session) -> None:
    if _is_linked(session):
        session.edit(edits.accept(session.matching, session.listing.match_ids[session.row]))
    else:
        session.edit(edits.pin_unmatched(session.matching, session.listing.nodes[[session.row]]))
    if session.stepping:
        _step(session, 1)


def _reject(session: Session) -> None:
    """Rule out the links in hand. What is left of their match comes up next, or else the following match."""
    nodes, following = session.listing.nodes, session.neighbour(1)
    rest = session.order.sorted(session.listing, np.setdiff1d(session.match_rows, session.rows_in_hand))
    session.edit(edits.rule_out(session.matching, nodes[session.rows_in_hand]))
    if len(rest):
        session.select_pair(*nodes[rest[0]])
    elif session.stepping and following >= 0:
        session.select_pair(*nodes[following])
        session.keep_place(session.row)
        session.stepped.emit()


def _is_linked(session: Session) -> bool:
    return session.row >= 0 and session.listing.nodes[session.row].min() >= 0


def _parent(session: Session) -> np.ndarray:
    """The rows of the match above the selected one."""
    return session.listing.rows_in(session.listing.parents[session.row] if session.row >= 0 else 0)


def _children(session: Session) -> np.ndarray:
    return session.listing.children(session.listing.match_ids[session.row] if session.row >= 0 else -1)


def _in_hand(session: Session) -> bool:
    return max(session.picked) >= 0


def _arm(session: Session, linking: str) -> None:
    session.arm("" if session.linking == linking else linking)


ACTIONS = {
    "Back": Action(
        "B", "Go to the previous match in the table.", partial(_step, step=-1), lambda s: len(s.rows)
    ),
    "Next": Action(
        "N",
        "Go to the next match or unmatched object, least confident first.",
        partial(_step, step=1),
        lambda s: len(s.rows),
    ),
    "Parent": Action(
        "P",
        "Go to the match that holds this one.",
        lambda s: s.go_to(_parent(s)[0]),
        lambda s: len(_parent(s)),
    ),
    "Child": Action(
        "C", "Go to a match inside this one.", lambda s: s.go_to(_children(s)[0]), lambda s: len(_children(s))
    ),
    "Accept": Action(
        "A",
        "This match is right: pin it. For an object without a partner: it really is lost, or new.",
        _accept,
        lambda s: s.matching.reliable and s.row >= 0,
    ),
    "Reject": Action(
        "R", "This link is wrong: rule it out. Of a split, click the mother to take all.", _reject, _is_linked
    ),
    "Relink": Action(
        "L",
        "Click the right partner next, in place of the present one. Or just Shift-click it.",
        partial(_arm, linking="relink"),
        _in_hand,
    ),
    "Join": Action(
        "J",
        "Click a further partner next, to make a split or a merge. Or just Ctrl-click it.",
        partial(_arm, linking="join"),
        _in_hand,
    ),
    "Undo": Action("Control-Z", "Take back the last correction.", Session.undo, lambda s: s.past),
    "Redo": Action("Control-Shift-Z", "Make it again.", Session.redo, lambda s: s.future),
}

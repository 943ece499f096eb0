"""Units of length, as files spell them."""

from functools import cache
from typing import Any

_USUAL = ("µm", "um", "micron", "micrometer")  # known at once, since Pint takes 0.25 s to start
_LENGTHS = ("meter", "micron", "angstrom", "inch")  # to Pint, "px" and "au" are lengths too


@cache
def micrometres(unit: str | None) -> float:
    """How many micrometres make one `unit`, or 0 if it is not a length."""
    name = str(unit).strip().lower().replace("\\u00b5", "µ").replace("å", "angstrom")  # ImageJ escapes µ
    if name in _USUAL:
        return 1.0
    known = [prefix + base for prefix, base, _ in _registry().parse_unit_name(name) if base in _LENGTHS]
    # Rounded, so that a size stated in nanometres equals the same size stated in micrometres.
    return float(f"{_registry().convert(1, known[0], 'um'):.12g}") if known else 0.0


@cache
def _registry() -> Any:
    import pint

    return pint.UnitRegistry()  # the shared one cannot be started from two threads at once

"""Whole columns turned to text and joined at once. A Python loop over cells takes longer than the match."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

Text = Any  # an Arrow array of large strings


def as_text(values: Any) -> Text:
    """Strings or whole numbers. Missing ones become empty."""
    text = pa.array(values, from_pandas=True).cast(pa.large_string()).fill_null("")
    return text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text


def decimals(values: np.ndarray, digits: int = 10) -> Text:
    """Floats as "%g" writes them with so many digits. NaN becomes empty."""
    sizes = np.abs(values)
    plain = (sizes >= 1e-4) & (sizes < 1e9)  # where neither Arrow nor "%g" uses an exponent
    scales = 10.0 ** (digits - 1 - np.floor(np.log10(np.where(plain, sizes, 1))))
    text = as_text(np.where(plain, np.rint(np.where(plain, values, 0) * scales) / scales, values))
    if (others := ~plain & (sizes > 0)).any():
        return pc.replace_with_mask(text, others, as_text([f"{x:.{digits}g}" for x in values[others]]))
    return text


def concatenated(*parts: Text | str, between: str = "") -> Text:
    """Row by row. A plain string stands in every row."""
    arrays = (pa.scalar(x, pa.large_string()) if isinstance(x, str) else x for x in (*parts, between))
    return pc.binary_join_element_wise(*arrays)


def joined(texts: Text, starts: Any, between: str) -> Text:
    """One string for each run of rows from one of `starts` to the next."""
    runs = pa.LargeListArray.from_arrays(np.asarray(starts, np.int64), texts)
    return pc.binary_join(runs, pa.scalar(between, pa.large_string()))


def as_bytes(texts: Text, between: str = "") -> bytes:
    """All rows, in UTF-8."""
    return joined(texts, [0, len(texts)], between)[0].as_buffer().to_pybytes()

"""`python -m napari_regionmatch.cli` is `regionmatch`."""

from . import main

if __name__ == "__main__":
    raise SystemExit(main())

"""`python -m napari_regionmatch.cli` is `regionmatch`."""

from .__init__ import main

if __name__ == "__main__":
    raise SystemExit(main())

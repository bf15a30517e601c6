"""How large a table may be."""

LIMITS = {"bytes": 2_000_000_000, "rows": 20_000_000, "columns": 10_000, "cells": 200_000_000}


def check_size(**sizes: int) -> None:
    """Reject a table past a limit. Call it as soon as a size is known, before the memory is."""
    sizes.setdefault("cells", sizes.get("rows", 0) * sizes.get("columns", 0))
    for what, size in sizes.items():
        if size > LIMITS[what]:
            raise ValueError(f"it has more than the limit of {LIMITS[what]:,} {what}")

"""A Triton kernel, which must be defined at the top of a module."""

from typing import Any

import triton
import triton.language as tl


def doubling(values) -> None:  # type: ignore[no-untyped-def]  # Triton reads annotations.
    places = values + tl.arange(0, 128)
    tl.store(places, tl.load(places) * 2)


double: Any = triton.jit(doubling)

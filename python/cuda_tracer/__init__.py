"""Capture windows from inside a traced program, and traces as Arrow tables."""

from cuda_tracer._capture import capture, is_traced

__all__ = ["capture", "is_traced"]

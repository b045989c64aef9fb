"""Capture windows from inside a traced program, and traces as Arrow tables."""

from cuda_tracer._capture import capture, is_traced
from cuda_tracer._tables import TraceError, tables

__all__ = ["TraceError", "capture", "is_traced", "tables"]

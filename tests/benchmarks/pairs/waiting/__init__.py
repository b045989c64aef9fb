"""A package, so that mypy tells its module from the tracer's own of that name."""

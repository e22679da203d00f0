"""Pipelines and targets: load them, validate them, and derive what they imply."""

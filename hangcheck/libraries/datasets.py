"""Hugging Face's datasets: `map` asks a manager for its workers' progress twenty times a second."""

from hangcheck.scene.library import Library


class Datasets(Library):
    name = "datasets"
    modules = ("datasets",)
    traits = {"polls": ("datasets.utils.py_utils.iflatmap_unordered",)}

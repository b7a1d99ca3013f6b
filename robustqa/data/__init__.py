"""Data sets: named benchmarks, hub sets, files and the built-in sample."""

from robustqa.data.base import DataSource
from robustqa.registry import Registry

DATA: Registry[DataSource] = Registry(
    "data set",
    {
        "sample": "robustqa.data.benchmarks:Sample",
        "csqa": "robustqa.data.benchmarks:CommonsenseQA",
        "obqa": "robustqa.data.benchmarks:OpenBookQA",
        "recam1": "robustqa.data.benchmarks:Recam1",
        "recam2": "robustqa.data.benchmarks:Recam2",
        "hf": "robustqa.data.hub:HubSet",
    },
    class_for_path=lambda path: "robustqa.data.hub:Folder" if path.is_dir() else "robustqa.data.files:DataFile",
)

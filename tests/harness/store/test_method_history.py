"""Tests of the names that a method's versions get from the sequence of plans."""

from harness.store.method_history import MethodHistory
from harness.store.records import Config, MethodMetadata, Plan
from harness.store.schema import FORMAT_VERSION


def list_names(*sweeps):
    """Name the column of each (code version, k, checkpoint path, checkpoint hash)."""
    history = MethodHistory()
    for version, k, path, digest in sweeps:
        metadata = MethodMetadata(version, defaults={"k": 1, "checkpoint": ""})
        config = Config("mine", "reference", {"k": k, "checkpoint": path}, inputs=digest)
        methods = {"mine": metadata}
        history.apply_plan(Plan(FORMAT_VERSION, (), (None,), None, methods, {}, (config,), (), {}))
    name_by_sweep = {
        (
            column.metadata.version,
            *column.config.parameters.values(),
            column.config.inputs,
        ): history.get_config(column).method
        for column in history.list_columns()
    }
    return [name_by_sweep[sweep] for sweep in sweeps]


def test_reverted_version_is_current_again_and_numbers_are_stable():
    first, second, third = ((version, 2, "", "") for version in "abc")
    assert list_names(first, second, first) == ["mine", "mine@2", "mine"]
    assert list_names(first, second, first, third) == ["mine@1", "mine@2", "mine@1", "mine"]


def test_retrained_checkpoint_supersedes_every_configuration_that_names_it():
    names = list_names(
        ("a", 2, "model.pt", "old"),
        ("a", 2, "other.pt", "other"),
        ("a", 3, "model.pt", "new"),
    )
    assert names == ["mine@1", "mine", "mine"]

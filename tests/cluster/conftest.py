"""Fixtures shared by the SLURM and Kubernetes tests."""

import os

import pytest

from harness import open_results
from harness.store.schema import DONE
from tests.cluster.rig import SweepProcess


@pytest.fixture(scope="package", autouse=True)
def require_rigs():
    """Skip outside the test rigs, so that the tests never use a production cluster."""
    if "HARNESS_RIGS" not in os.environ:
        pytest.skip("cluster/rigs/test.sh runs these tests")


@pytest.fixture(scope="package")
def local_results(require_rigs, tmp_path_factory):
    """The results of the test sweep on the local cluster, which every cluster must reproduce."""
    sweep = SweepProcess(tmp_path_factory.mktemp("local"), "local")
    sweep.unblock_tasks()
    sweep.start_client()
    exit_status, log = sweep.wait_for_exit()
    assert exit_status == 0, log
    results = open_results(sweep.run_directory)
    assert (results["status"] == DONE).all()
    assert results["confusion"].sum() > 0
    return results

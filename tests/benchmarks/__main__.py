"""Run the named benchmarks, or all of them, each in a separate process."""

import pkgutil
import subprocess
import sys

from tests import benchmarks

SUPPORT_MODULES = ("__main__", "idle_workers", "measurement", "workloads")
BENCHMARK_NAMES = [
    module.name
    for module in pkgutil.iter_modules(benchmarks.__path__)
    if module.name not in SUPPORT_MODULES
]


def main():
    requested_names = sys.argv[1:] or BENCHMARK_NAMES
    for name in requested_names:
        if name not in BENCHMARK_NAMES:
            sys.exit(f"unknown benchmark {name!r}: choose from {', '.join(BENCHMARK_NAMES)}")
    failed_names = []
    for name in requested_names:
        print(f"\n== {name}", flush=True)
        if subprocess.run([sys.executable, "-m", f"tests.benchmarks.{name}"]).returncode:
            failed_names.append(name)
    if failed_names:
        sys.exit(f"failed benchmarks: {', '.join(failed_names)}")


if __name__ == "__main__":
    main()

"""Access to what breakdowns need beyond one protocol's scores: hypotheses and other protocols.

`BreakdownInputs.register_run` adds variables of shape (segment, config) to each run. They follow
every merge, filter and selection, so only the cells that are finally shown are read and scored.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from harness.analysis.query.coordinates import BoolArray, FloatArray
from harness.analysis.query.loading import RunSource
from harness.analysis.query.run_attributes import get_protocol
from harness.common.errors import HarnessError
from harness.scoring.protocol import Protocol
from harness.store.results_file import replace_references
from harness.store.run import Run, get_run_directory
from harness.store.schema import DONE, RESULT_DIMS
from harness.store.segment_scorer import MAX_HYPOTHESES_WITHOUT_JIT
from harness.store.segments import Segment
from harness_datasets.spans import Spans, as_spans
from harness_datasets.turns import Turns

type ScoreFunction = Callable[[Turns], ArrayLike]

_ORIGIN_VARIABLES = ("origin:run", "origin:row", "origin:column")


def get_protocol_variable(part: str, protocol: Protocol) -> str:
    """Return the name of the variable that holds `part` under `protocol`."""
    return f"{part}:{protocol.name}"


class BreakdownInputs:
    """The runs behind one query.

    Parameters
    ----------
    protocol_parts
        The stored parts to keep under every protocol.
    purpose
        The option that needs the hypotheses or the references, for error messages. If it is empty,
        they are not read.
    reference
        A reference that replaces the runs' own.

    Attributes
    ----------
    protocols
        The protocols under which all registered runs are scored.
    """

    def __init__(
        self, protocol_parts: Collection[str], purpose: str, reference: Path | None
    ) -> None:
        self.protocols: list[Protocol] = []
        self._protocol_parts = protocol_parts
        self._purpose = purpose
        self._reference = reference
        self._variable_names: set[str] = set()
        self._sources: list[tuple[RunSource, xr.Dataset]] = []
        self._snapshots: dict[int, tuple[Run, list[Segment]]] = {}

    def register_run(
        self, source: RunSource, results: xr.Dataset, by_protocol: Sequence[xr.Dataset]
    ) -> xr.Dataset:
        """Extend the `results` of `source`, which `by_protocol` has under each stored protocol."""
        protocols = list(map(get_protocol, by_protocol))
        self.protocols = [item for item in self.protocols or protocols if item in protocols]
        arrays = {
            get_protocol_variable(part, protocol): scores[part].to_numpy()
            for protocol, scores in zip(protocols, by_protocol, strict=True)
            for part in self._protocol_parts
        }
        if self._purpose:
            rows, columns = results["segment"].to_numpy(), results["config"].to_numpy()
            origins = np.broadcast_arrays(len(self._sources), rows[:, None], columns)
            arrays |= zip(_ORIGIN_VARIABLES, origins, strict=True)
            self._sources.append((source, results))
        self._variable_names.update(arrays)
        return results.assign({name: (RESULT_DIMS, values) for name, values in arrays.items()})

    def drop_variables(self, results: xr.Dataset) -> xr.Dataset:
        """Return `results` without the variables that `register_run` added."""
        return results.drop_vars(self._variable_names, errors="ignore")

    def iter_references(self, results: xr.Dataset) -> Iterator[tuple[Turns, Spans]]:
        """Yield the reference and the regions of each segment of `results`."""
        for origins in self._get_origins(results):
            known_origins = origins[np.isfinite(origins[:, 0])].astype(int).tolist()
            if not known_origins:  # no configuration is planned on this segment
                yield Turns.of(), as_spans()
                continue
            run, row, _ = known_origins[0]
            segment = self._get_snapshot(run)[1][row]
            yield segment.recording.reference, segment.regions

    def score_cells(
        self,
        results: xr.Dataset,
        create_scorer: Callable[[Turns, Spans, bool], ScoreFunction],
        shape: tuple[int, ...],
    ) -> FloatArray:
        """Score each completed result with `create_scorer(reference, regions, compiled)`.

        Returns
        -------
        ndarray of shape (*shape, n_segments, n_configs)
            The parts, which are NaN where there is no result.
        """
        is_done = results["status"].to_numpy() == DONE
        compiled = int(is_done.sum()) > MAX_HYPOTHESES_WITHOUT_JIT
        parts = np.full((*is_done.shape, *shape), np.nan)
        for segment_index, origins in enumerate(self._get_origins(results)):
            for (run, row), columns in _group_columns(origins, is_done[segment_index]).items():
                snapshot, segments = self._get_snapshot(run)
                reference, regions = segments[row].recording.reference, segments[row].regions
                score = create_scorer(reference, regions, compiled)
                hypotheses = snapshot.matrix.read_hypotheses(row, list(columns.values()))
                distinct_parts = {turns: score(turns.to_turns()) for turns in set(hypotheses)}
                parts[segment_index, list(columns)] = [distinct_parts[item] for item in hypotheses]
        return np.moveaxis(parts, (0, 1), (-2, -1))

    def _get_origins(self, results: xr.Dataset) -> FloatArray:
        return np.stack([results[name].to_numpy() for name in _ORIGIN_VARIABLES], axis=-1)

    def _get_snapshot(self, run: int) -> tuple[Run, list[Segment]]:
        if run not in self._snapshots:
            self._snapshots[run] = self._open_snapshot(*self._sources[run])
        return self._snapshots[run]

    def _open_snapshot(self, source: RunSource, results: xr.Dataset) -> tuple[Run, list[Segment]]:
        if isinstance(source, xr.Dataset):
            raise HarnessError(
                f"{self._purpose} needs the stored turns: pass the run directory instead of a "
                "dataset"
            )
        snapshot = Run(get_run_directory(source), results.attrs["journal_bytes"])
        if self._reference is None:
            return snapshot, snapshot.index.segments
        return snapshot, replace_references(Path(self._reference), snapshot.index.segments)[0]


def _group_columns(origins: FloatArray, mask: BoolArray) -> dict[tuple[int, int], dict[int, int]]:
    """Group the cells in `mask` of one segment by run and row. Map each config to its column."""
    groups: dict[tuple[int, int], dict[int, int]] = defaultdict(dict)
    configs, cell_origins = np.flatnonzero(mask).tolist(), origins[mask].astype(int).tolist()
    for config, (run, row, column) in zip(configs, cell_origins, strict=True):
        groups[run, row][config] = column
    return groups

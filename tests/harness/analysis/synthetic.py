"""Synthetic results datasets with known errors, in the format that docs/runs.md describes."""

import json
import math

import numpy as np
import xarray as xr

from harness.scoring.metrics import PARTS
from harness.scoring.protocol import PROTOCOLS
from harness.store.schema import DONE, REFERENCE

PARAMETER_DEFAULTS = {"k": 16, "g": 5, "theta": 0.7}
SPEECH_FRACTION = 0.8
SPEED = 200


def make_results(
    configs=("baseline", "aspg"),
    *,
    dataset="dev",
    condition="",
    note="",
    recordings=6,
    durations=(100, math.inf),
    error=None,
    status=None,
    group=lambda recording: recording,
    protocols=("forgiving", "fair", "full"),
    reference="one",
):
    """Build the results of one corpus, in which recording i is 150 + 100 i seconds long.

    A configuration is a method name or a dict of axes. `recordings` is a count or a list of IDs.
    `error(segment, config)` returns the speaker error and `status(segment, config)` the status,
    from dicts of coordinates. By default the errors are random and every result is finished.
    """
    configs = [{"method": config} if isinstance(config, str) else config for config in configs]
    configs = [{"sad": REFERENCE, "oracle": False, **config} for config in configs]
    if isinstance(recordings, int):
        recordings = [f"{dataset}{index}" for index in range(recordings)]
    lengths = {recording: 150.0 + 100 * index for index, recording in enumerate(recordings)}
    segments = [
        {
            "dataset": dataset,
            "condition": condition,
            "note": note,
            "recording": recording,
            "group": group(recording),
            "duration": float(duration),
            "start": float(start),
            "end": start + min(duration, length),
            "seconds": float(min(duration, length)),
            "reference": f"{reference}-{recording}",
            "uem": str(length),
        }
        for duration in durations
        for recording, length in lengths.items()
        for start in _list_segment_starts(length, duration)
    ]
    errors = np.random.default_rng(0).uniform(0.05, 0.3, (len(segments), len(configs)))
    if error:
        errors = np.array([[error(segment, config) for config in configs] for segment in segments])
    statuses = np.full(errors.shape, DONE, np.int8)
    if status:
        statuses[:] = [[status(segment, config) for config in configs] for segment in segments]
    results = make_results_from_arrays(
        _convert_to_columns(segments), configs, errors, statuses, protocols
    )
    dropped_seconds = [
        0.0 if duration == math.inf else sum(length % duration for length in lengths.values())
        for duration in durations
    ]
    return results.assign(dropped=("cut", dropped_seconds)).assign_coords(
        cut_dataset=("cut", [dataset] * len(durations)),
        cut_condition=("cut", [condition] * len(durations)),
        cut_duration=("cut", np.array(durations, float)),
    )


def make_results_from_arrays(segments, configs, rates, status, protocols):
    """Build results from speaker error `rates` and `status`, of shape (n_segments, n_configs).

    Under protocol i, the miss rate is i per cent.
    """
    seconds = np.broadcast_to(np.array(segments["seconds"])[:, None], rates.shape)
    count = np.where(status == DONE, 1.0, np.nan) * np.ones((len(protocols), 1, 1))
    speech = SPEECH_FRACTION * seconds * count
    parts = {
        "scored": speech,
        "miss": speech * 0.01 * np.arange(len(protocols))[:, None, None],
        "false_alarm": 0 * count,
        "confusion": speech * rates,
        "jaccard_error": 4 * rates * count,
        "reference_speakers": 4 * count,
        "hypothesis_speakers": 3 * count,
        "count_error": count,
        "pure": speech * (1 - rates / 2),
        "hypothesis_time": speech,
        "covered": speech * (1 - rates),
        "reference_time": speech,
        "count": count,
    }
    coordinates = {
        "segment": np.arange(len(seconds)),
        "config": np.arange(len(configs)),
        "protocol": list(protocols),
        "collar": ("protocol", [PROTOCOLS[name].collar for name in protocols]),
        "overlap": ("protocol", [PROTOCOLS[name].overlap for name in protocols]),
        "scorer": ("protocol", [PROTOCOLS[name].scorer for name in protocols]),
        **{name: ("segment", values) for name, values in segments.items()},
    }
    for axis, values in _convert_to_columns(configs).items():
        attributes = {}
        if axis not in ("method", "sad", "oracle"):
            methods = [config["method"] for config in configs if axis in config]
            defaults = dict.fromkeys(methods, PARAMETER_DEFAULTS.get(axis))
            attributes = {"parameter": 1, "defaults": json.dumps(defaults)}
        coordinates[axis] = ("config", values, attributes)

    dims = ("segment", "config")
    variables = {name: (("protocol", *dims), parts[name]) for name in PARTS}
    variables["status"] = dims, status
    variables["speech"] = dims, SPEECH_FRACTION * seconds
    variables["cpu"] = dims, seconds / SPEED * count[0]
    return xr.Dataset(variables, coordinates)


def add_trace(results, lengths):
    """Trace config 0: segment i has lengths[i] iterations, with error |j − 2| / 10 at j."""
    final_parts = results[list(PARTS)].isel(config=0, drop=True).to_dataarray("part")
    iteration = xr.DataArray(np.arange(max(lengths)), dims="iteration")
    iteration = iteration.assign_coords(iteration=iteration)
    trace_lengths = xr.DataArray(lengths, dims="segment")
    trace = (final_parts + 0 * iteration).copy()
    scored = final_parts.sel(part="scored", drop=True)
    trace.loc[{"part": "confusion"}] = scored * abs(iteration - 2) / 10
    trace.loc[{"part": "hypothesis_speakers"}] = trace_lengths - iteration
    is_done = results["status"].isel(config=0, drop=True) == DONE
    trace = trace.where(is_done & (iteration < trace_lengths)).expand_dims(traced=[0])
    return results.assign(
        trace=trace.transpose("protocol", "segment", "traced", "iteration", "part")
    )


def make_config_grid(method="gmm-bic", **axes):
    """List the configurations of `method` for every combination of the values in `axes`."""
    configs = [{"method": method}]
    for axis, values in axes.items():
        configs = [{**config, axis: value} for config in configs for value in values]
    return configs


def simulate_errors(rng, recording_count, system_count=2):
    """Draw error and scored seconds (recording_count, system_count) for systems with 20 % DER.

    Lengths are log-normal, and a typical pair differs twofold. Recordings differ in difficulty.
    """
    scored_seconds = rng.lognormal(6, 0.7, (recording_count, 1)) * np.ones(system_count)
    difficulty = rng.gamma(6, 0.2 / 6, (recording_count, 1))
    noise = rng.gamma(10, 1 / 10, scored_seconds.shape)
    return scored_seconds * difficulty * noise, scored_seconds


def make_aspg_error_function(slope, intercept, g, noise=0.0):
    """Return an error function with its minimum on a line of seconds per Gaussian, and at `g`."""
    rng = np.random.default_rng(1)

    def compute_error(segment, config):
        if "g" not in config:
            return 0.2 + noise * rng.random()
        optimum = slope * SPEECH_FRACTION * segment["seconds"] + intercept
        seconds_per_gaussian = SPEECH_FRACTION * segment["seconds"] / (config["k"] * config["g"])
        deviation = abs(math.log(seconds_per_gaussian / optimum))
        return 0.05 + 0.1 * deviation + 0.03 * abs(config["g"] - g) + noise * rng.random()

    return compute_error


def make_results_with_all_axes(
    ks=(2, 4, 8), thetas=(0.5, 0.6, 0.7), recordings=4, names=("dev", "eval"), **options
):
    """Build one dataset for each corpus in `names`, with every axis that has a report section."""
    configs = [{"method": "binary-key", "k": 25}, "aspg", "baseline"]
    configs += make_config_grid(k=ks, g=(3, 4, 5, 6, 7))
    configs += make_config_grid("binary-key-ilp", k=(25, 50), theta=thetas)
    datasets = []
    for name in names:
        aspg_error = make_aspg_error_function(0.02, 3, g=4, noise=0.05)

        def compute_error(segment, config, aspg_error=aspg_error):
            return aspg_error(segment, config) + 3 * (config.get("theta", 0.6) - 0.6) ** 2

        results = make_results(
            configs, dataset=name, recordings=recordings, error=compute_error, **options
        )
        trace_lengths = [5 + index % 20 for index in range(results.sizes["segment"])]
        datasets.append(add_trace(results, trace_lengths))
    return datasets


def _list_segment_starts(length, duration):
    return [0] if duration == math.inf else range(0, int(length) - duration + 1, duration)


def _convert_to_columns(rows):
    columns = {}
    for name in dict.fromkeys(name for row in rows for name in row):
        values = [row.get(name) for row in rows]
        if any(isinstance(value, str) for value in values):
            texts = ["" if value is None else str(value) for value in values]
            columns[name] = np.array(texts, object)
        else:
            columns[name] = np.array(values, bool if name == "oracle" else float)
    return columns

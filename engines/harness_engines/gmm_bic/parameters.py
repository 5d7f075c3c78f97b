"""Parameter classes of the GMM/BIC methods, with the rules that select k and g.

The rules are those of Table II in Imseng and Friedland (2009). Field names are part of result
keys, so renaming one invalidates stored results.
"""

import math
from dataclasses import dataclass, fields
from typing import Annotated, Literal

from msgspec import Meta

from harness_engines.errors import EngineError

MAX_RULE_K = 64  # the paper's k for broadcast news; the engine's cost is quadratic in k

# These are not `type` aliases, because the harness reads the `Meta` objects with `get_args`.
PositiveInt = Annotated[int, Meta(ge=1)]
ClusterCount = Annotated[int, Meta(ge=1, le=128)]
GaussianCount = Annotated[int, Meta(ge=1, le=64, description="Gaussians per initial cluster")]


@dataclass(frozen=True, kw_only=True)
class CommonParameters:
    """The parameters that all GMM/BIC methods have."""

    em_iterations: Annotated[
        int, Meta(ge=1, le=100, description="EM iterations each time a GMM is trained")
    ] = 5
    min_duration: Annotated[
        float, Meta(ge=0.01, le=60, description="Minimum turn duration, in seconds")
    ] = 2.5
    short_duration: Annotated[
        float,
        Meta(
            ge=0.01,
            le=60,
            description="Minimum turn duration while GMMs grow and in the final pass, in seconds",
        ),
    ] = 1.5
    shortlist: Annotated[
        PositiveInt | Literal["all"],
        Meta(description="Number of cluster pairs to test by BIC before each merge, or all"),
    ] = 3
    search_seconds: Annotated[
        float, Meta(ge=60, description="Seconds of speech above which frames are subsampled")
    ] = 1200.0
    speakers: Annotated[
        ClusterCount | None,
        Meta(description="Exact number of speakers, instead of stopping by BIC"),
    ] = None

    def with_initialization(self, k: int, g: int) -> GmmBic:
        """Return these common parameters with `k` initial clusters of `g` Gaussians."""
        values = {field.name: getattr(self, field.name) for field in fields(CommonParameters)}
        return GmmBic(k=k, g=g, **values)


@dataclass(frozen=True, kw_only=True)
class GmmBic(CommonParameters):
    """The engine's parameters, with explicit k and g."""

    k: Annotated[ClusterCount, Meta(description="Number of initial clusters")] = 16
    g: GaussianCount = 5

    def to_gmm_bic(self, speech_seconds: float) -> GmmBic:
        """Return these parameters, which do not depend on `speech_seconds`."""
        return self


@dataclass(frozen=True, kw_only=True)
class Baseline(CommonParameters):
    """The ICSI baseline, with fixed k and g."""

    def to_gmm_bic(self, speech_seconds: float) -> GmmBic:
        """Return the engine's parameters, which do not depend on `speech_seconds`."""
        return self.with_initialization(k=16, g=5)


@dataclass(frozen=True, kw_only=True)
class Aspg(CommonParameters):
    """Adaptive seconds per Gaussian (Equations 1 to 3)."""

    slope: Annotated[
        float,
        Meta(ge=-1, le=1, description="Increase in seconds per Gaussian per second of speech"),
    ] = 0.01
    intercept: Annotated[
        float, Meta(ge=-1000, le=1000, description="Seconds per Gaussian at zero seconds of speech")
    ] = 2.6
    gaussians: GaussianCount = 4

    def __post_init__(self) -> None:
        if self.slope <= 0 and self.intercept <= 0:
            raise EngineError(
                f"slope={self.slope:g} and intercept={self.intercept:g} never give a positive "
                "number of seconds per Gaussian: make one of them positive"
            )

    def to_gmm_bic(self, speech_seconds: float) -> GmmBic:
        """Return the engine's parameters for `speech_seconds` of speech."""
        seconds_per_gaussian = self.slope * speech_seconds + self.intercept
        k = _compute_cluster_count(speech_seconds, seconds_per_gaussian, self.gaussians)
        return self.with_initialization(k, self.gaussians)


@dataclass(frozen=True, kw_only=True)
class Ccr(CommonParameters):
    """Cluster complexity ratio (Equation 4)."""

    complexity_ratio: Annotated[float, Meta(gt=0, description="Cluster complexity ratio")] = 8.0
    gaussians: GaussianCount = 5

    def to_gmm_bic(self, speech_seconds: float) -> GmmBic:
        """Return the engine's parameters for `speech_seconds` of speech."""
        k = _compute_cluster_count(speech_seconds, self.complexity_ratio, self.gaussians)
        return self.with_initialization(k, self.gaussians)


@dataclass(frozen=True, kw_only=True)
class Cspg(CommonParameters):
    """Constant seconds per Gaussian (Equation 5)."""

    seconds_per_gaussian: Annotated[
        float, Meta(gt=0, description="Seconds of speech per Gaussian")
    ] = 4.8
    gaussians: GaussianCount = 5

    def to_gmm_bic(self, speech_seconds: float) -> GmmBic:
        """Return the engine's parameters for `speech_seconds` of speech."""
        k = _compute_cluster_count(speech_seconds, self.seconds_per_gaussian, self.gaussians)
        return self.with_initialization(k, self.gaussians)


def _compute_cluster_count(speech_seconds: float, seconds_per_gaussian: float, g: int) -> int:
    """Return k, rounded to the nearest integer from 1 to `MAX_RULE_K`."""
    if seconds_per_gaussian <= 0:  # possible for a fitted ASPG line
        return MAX_RULE_K
    k = speech_seconds / (seconds_per_gaussian * g)
    return max(1, math.floor(min(k, MAX_RULE_K) + 0.5))

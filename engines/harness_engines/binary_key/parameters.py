"""Parameter classes of the binary-key methods.

Parameters that the paper specifies default to its values. Field names are part of result keys, so
renaming one invalidates stored results.
"""

from dataclasses import dataclass, fields
from typing import Annotated, Literal

from msgspec import Meta

from harness_engines.errors import EngineError

Theta = Annotated[
    float, Meta(ge=0, le=1, description="Maximum distance from a cluster to its center (θ)")
]


@dataclass(frozen=True, kw_only=True)
class Agglomeration:
    """The parameters that the KBM and the merge history depend on."""

    k: Annotated[int, Meta(ge=1, le=200, description="Number of initial clusters (N_init)")] = 25
    mfccs: Annotated[int, Meta(ge=1, le=39, description="Number of cepstral coefficients")] = 19
    pool_size: Annotated[
        int, Meta(ge=1, le=100_000, description="Number of Gaussians to select the KBM from")
    ] = 2000
    pool_window: Annotated[
        float, Meta(ge=0.1, le=60, description="Seconds of speech per Gaussian of the pool")
    ] = 2.0
    kbm_size: Annotated[
        int, Meta(ge=1, le=10_000, description="Number of Gaussians in the KBM")
    ] = 896
    top_gaussians: Annotated[
        int, Meta(ge=1, le=100, description="Number of most likely Gaussians counted per frame")
    ] = 5
    key_share: Annotated[
        float, Meta(gt=0, le=1, description="Fraction of a binary key's bits that are set")
    ] = 0.2
    start_block: Annotated[
        float, Meta(ge=0.01, le=60, description="Block length of the initial clusters, in seconds")
    ] = 0.1
    segment_length: Annotated[
        float, Meta(ge=0.1, le=60, description="Length of each clustered segment, in seconds")
    ] = 1.0
    segment_context: Annotated[
        float, Meta(ge=0, le=60, description="Context on each side of a segment's key, in seconds")
    ] = 1.0
    similarity: Annotated[
        Literal["jaccard", "cosine"],
        Meta(description="Jaccard of binary keys, or pyBK's cosine of cumulative vectors"),
    ] = "jaccard"

    def __post_init__(self) -> None:
        if self.kbm_size > self.pool_size:
            raise EngineError(
                f"kbm_size={self.kbm_size} exceeds pool_size={self.pool_size}, the number of "
                "Gaussians to select from: lower kbm_size or raise pool_size"
            )
        if self.top_gaussians >= self.kbm_size:
            raise EngineError(
                f"top_gaussians={self.top_gaussians} is not less than kbm_size={self.kbm_size}, so "
                "all keys would be identical: lower top_gaussians or raise kbm_size"
            )

    def get_shared_parameters(self, speech_seconds: float) -> Agglomeration:
        """Return these parameters without the fields that a subclass adds."""
        values = {field.name: getattr(self, field.name) for field in fields(Agglomeration)}
        return Agglomeration(**values)


@dataclass(frozen=True, kw_only=True)
class Postprocessing(Agglomeration):
    """Adds the parameters that apply to both the stopping criteria and the ILP."""

    speakers: Annotated[
        Annotated[int, Meta(ge=1, le=200)] | None,
        Meta(description="Exact number of speakers, instead of the stopping criterion or θ"),
    ] = None
    resegment: Annotated[bool, Meta(description="End with a GMM resegmentation")] = False
    resegment_gaussians: Annotated[
        int, Meta(ge=1, le=256, description="Gaussians per speaker in the resegmentation")
    ] = 6


@dataclass(frozen=True, kw_only=True)
class BinaryKey(Postprocessing):
    """The parameters of `binary-key`, which selects an iteration by a stopping criterion."""

    stop: Annotated[
        Literal["t-test", "elbow", "spectral"],
        Meta(description="Stopping criterion that selects the iteration"),
    ] = "t-test"


@dataclass(frozen=True, kw_only=True)
class Ilp(Postprocessing):
    """The parameters of `binary-key-ilp-oracle`, whose input iteration an oracle selects."""

    theta: Theta = 0.57


@dataclass(frozen=True, kw_only=True)
class IlpWithRule(Ilp):
    """The parameters of `binary-key-ilp`, whose input iteration depends on the speech duration."""

    theta: Theta = 0.61
    input_factor: Annotated[
        float,
        Meta(gt=0, le=1000, description="Maximum ILP input clusters divided by √(speech seconds)"),
    ] = 0.6

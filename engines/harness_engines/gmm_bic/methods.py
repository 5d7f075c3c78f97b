"""The methods of Imseng and Friedland (2009).

They differ only in how they select k and g. Methods that select the same values share one result.
"""

from collections.abc import Callable

from harness_engines.excerpt import Excerpt
from harness_engines.gmm_bic.parameters import Aspg, Baseline, Ccr, Cspg, GmmBic
from harness_engines.hypothesis import Hypothesis
from harness_engines.method import Method
from harness_engines.mfcc import Mfcc

FEATURES = Mfcc(bands=40)


def diarize_excerpt(excerpt: Excerpt, parameters: GmmBic) -> Hypothesis:
    """Cluster the MFCCs of `excerpt`, and return the turns with the k and g that were used."""
    from harness_engines.gmm_bic.engine import cluster_frames  # numba imports slowly

    labels, k = cluster_frames(excerpt.features(FEATURES), parameters)
    return excerpt.hypothesis(labels, k=k, g=parameters.g)


def _define_method[P](
    summary: str, parameter_class: type[P], to_gmm_bic: Callable[[P, float], GmmBic]
) -> Method[P, Hypothesis]:
    return Method(
        summary,
        parameter_class,
        diarize_excerpt,
        shared=to_gmm_bic,
        version="2",
        features=(FEATURES,),
        modules=("harness_engines.gmm_bic.engine",),
    )


GMM_BIC = _define_method(
    "GMM/BIC clustering from k clusters of g Gaussians.", GmmBic, GmmBic.to_gmm_bic
)
BASELINE = _define_method(
    "GMM/BIC with the ICSI baseline's k = 16 and g = 5.", Baseline, Baseline.to_gmm_bic
)
ASPG = _define_method("GMM/BIC with k from adaptive seconds per Gaussian.", Aspg, Aspg.to_gmm_bic)
CCR = _define_method("GMM/BIC with k from the cluster complexity ratio.", Ccr, Ccr.to_gmm_bic)
CSPG = _define_method("GMM/BIC with k from constant seconds per Gaussian.", Cspg, Cspg.to_gmm_bic)

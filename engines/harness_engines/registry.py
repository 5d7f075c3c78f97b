"""Names of the built-in methods and speech detectors.

The values are import paths, so listing the names imports no engine.
"""

METHODS = {
    "auto": "harness_engines.auto.methods:AUTO",
    "neural": "harness_engines.neural.methods:NEURAL",
    "single-speaker": "harness_engines.single_speaker:SINGLE_SPEAKER",
    "baseline": "harness_engines.gmm_bic.methods:BASELINE",
    "aspg": "harness_engines.gmm_bic.methods:ASPG",
    "ccr": "harness_engines.gmm_bic.methods:CCR",
    "cspg": "harness_engines.gmm_bic.methods:CSPG",
    "gmm-bic": "harness_engines.gmm_bic.methods:GMM_BIC",
    "binary-key": "harness_engines.binary_key.methods:BINARY_KEY",
    "binary-key-ilp": "harness_engines.binary_key.methods:BINARY_KEY_ILP",
    "binary-key-oracle": "harness_engines.binary_key.methods:BINARY_KEY_ORACLE",
    "binary-key-ilp-oracle": "harness_engines.binary_key.methods:BINARY_KEY_ILP_ORACLE",
}

DETECTORS = {
    "builtin": "harness_engines.speech.builtin:BUILTIN",
    "neural": "harness_engines.speech.neural:NEURAL",
}

"""The ICSI engine: agglomerative clustering of GMMs by the Bayesian information criterion."""

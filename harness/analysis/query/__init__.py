"""Loading, filtering and aggregation of the results of runs."""

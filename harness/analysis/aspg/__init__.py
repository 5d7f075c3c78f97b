"""The fit of the ASPG (adaptive seconds per Gaussian) rule to the results of a sweep."""

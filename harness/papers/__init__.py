"""Reproductions of published experiments, each defined by its grids and their analysis."""

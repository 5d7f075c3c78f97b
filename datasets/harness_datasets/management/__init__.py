"""The public operations on datasets: load, check, list, add and fetch."""

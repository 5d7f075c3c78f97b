"""The Kubernetes backend, which runs workers as pods through the Dask operator."""

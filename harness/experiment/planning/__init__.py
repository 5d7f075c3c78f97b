"""Planning a sweep: from the requested grid to a stored plan and its remaining tasks."""

"""Resolution of method names to built-in engines, Python functions and external programs."""

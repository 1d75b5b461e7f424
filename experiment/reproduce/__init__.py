"""`everplay reproduce`: the experiments behind the documented results."""

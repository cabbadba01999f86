"""`vqmon serve`: the HTTP service around the store and the jobs."""

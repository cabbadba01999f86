"""The store, jobs, service and command line. Only `query` and `safety` are public Python API."""

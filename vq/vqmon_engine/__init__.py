"""The store, jobs, service and command line. Nothing here is public Python API."""

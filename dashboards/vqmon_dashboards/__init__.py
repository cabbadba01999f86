"""The panel catalogue and its two faces. Nothing here is public Python API."""

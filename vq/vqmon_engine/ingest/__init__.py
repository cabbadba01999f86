"""The ways events get into the store, and out of it again."""

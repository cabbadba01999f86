"""What a change would save, from stored traffic and without any request."""

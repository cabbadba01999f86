"""Jobs that settle which calls exist, and how they hang together."""

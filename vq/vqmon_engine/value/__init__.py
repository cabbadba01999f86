"""Groups calls into units and gives each its value, for the value-to-cost ratio."""

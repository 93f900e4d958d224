"""Statistics of plain matrices of members x members: separability, tests, intervals, structure."""

"""Charts of plain arrays and labels, as ordinary matplotlib axes sized for a journal.

Nothing is imported here, so that `symbols` can be had without matplotlib.
"""

"""One file per way of laying out a data set. Its `find(root)` gives the splits, or None."""

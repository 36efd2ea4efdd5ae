"""Private: data sets, and scores on them."""

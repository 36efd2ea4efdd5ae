"""Private: training the built-in models on a labelled folder."""

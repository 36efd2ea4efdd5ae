"""One file per family. The registry finds each file's `MODELS`, a tuple of `Architecture`."""

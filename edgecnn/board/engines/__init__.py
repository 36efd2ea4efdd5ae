"""One module per runtime, whose `ENGINE` imports that runtime only when it is used."""

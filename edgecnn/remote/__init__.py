"""Private: machines that run a bundle for us, this one or a board over SSH."""

"""Private: images and their labels, from the folders that people keep them in."""

"""Private: the search for the most accurate model that holds a frame rate on a board."""

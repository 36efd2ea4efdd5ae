"""Lowerings: functions marked `@lowers`, each of which appends one graph node to a program."""

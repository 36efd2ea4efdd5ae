"""Rewrites that keep a graph's function. Each is a rule for `edgecnn.graph.build.rewrite`."""

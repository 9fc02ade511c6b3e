"""Puts the routes and the pages together, behind one guard, and serves them."""

"""Worlds and props as triangles: read from a bundle, or made from a route."""

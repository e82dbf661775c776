"""What a camera sees: one rasteriser, the two looks, and the scene that joins them to a world."""

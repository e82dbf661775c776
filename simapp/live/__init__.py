"""A race at the pace of the clock, the page on which people watch it, and the socket that steers it."""

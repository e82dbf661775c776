"""Every output of a race, each a function of its record."""

"""Policies drive the simulator, and leave a record."""

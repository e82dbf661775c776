"""The simulator. It uses no network, no wall clock and no logging."""

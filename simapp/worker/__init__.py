"""The long-running loop around a handler."""

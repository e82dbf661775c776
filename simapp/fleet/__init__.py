"""Workers as Ray actors. Import the modules that import Ray only inside a block of `connection`."""

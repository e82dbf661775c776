"""What users ask for, put together from the parts."""

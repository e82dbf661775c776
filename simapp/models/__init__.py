"""From a model's files to a policy that drives."""

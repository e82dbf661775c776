"""A PPO learner, and rollout workers that share nothing with it but a store."""

"""Learners with parameters: policy search, policy gradients and fitted Q."""

"""Planning over beliefs, for POMDPs."""

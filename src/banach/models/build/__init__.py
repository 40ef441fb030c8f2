"""From a user's description to a validated model."""

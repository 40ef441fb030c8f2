"""The `.banach` file: one versioned format for models, policies and results."""

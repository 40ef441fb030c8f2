"""What the release a0d8d36 saved and documented. All of it must keep working."""

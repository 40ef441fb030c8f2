"""Models, objectives and policies, with their constructors."""

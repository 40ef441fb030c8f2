"""Total and average reward: graph structure first, then the same search as under a discount."""

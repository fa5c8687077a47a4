"""Training the particle tracker: its network, and its weights."""

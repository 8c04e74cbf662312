"""The one training loop, the one evaluation loop, and their state."""

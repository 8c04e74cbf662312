"""The transformer, its heads, and the folders that hold them."""

"""From a recipe to a finished run folder, and from a model to its scores."""

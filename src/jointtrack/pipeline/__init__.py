"""From a movie and a model to a result."""

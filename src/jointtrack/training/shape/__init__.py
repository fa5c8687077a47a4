"""Learning a shape prior, and the experiments of section 4.3."""

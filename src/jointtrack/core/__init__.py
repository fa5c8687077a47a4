"""Movies, lineages, truth and the array backend."""

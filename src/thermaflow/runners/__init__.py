"""Run a graph here, or submit it to FireWorks."""

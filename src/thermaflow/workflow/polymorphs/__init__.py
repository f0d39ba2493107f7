"""Find the crystal structure of a formula: gather candidates, screen them, keep the lowest."""

"""The potentials as objects and as ASE calculators, for use outside a campaign too."""

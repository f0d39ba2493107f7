"""Four-phonon scattering. `term` has the formula and the sample, and `processes` the kernel."""

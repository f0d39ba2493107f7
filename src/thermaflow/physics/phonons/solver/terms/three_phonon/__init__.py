"""Three-phonon scattering. `term` has the formula; the other files list and sum its processes."""

"""A crystal's stiffness and anharmonicity, roughly, from a few hundred atoms' forces."""

"""Time us and the peers in one run, at equal accuracy."""

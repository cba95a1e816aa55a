"""Radio, mobility, flight and routing as pure array functions."""

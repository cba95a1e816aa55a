"""Reference agents and scoring."""

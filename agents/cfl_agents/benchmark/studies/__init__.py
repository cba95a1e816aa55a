"""Studies: agents over a grid of settings, stored as they finish so that a run can resume."""

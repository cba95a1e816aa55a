"""UAVCollection-v0: data sites and speeds for a fleet that trains as it flies."""

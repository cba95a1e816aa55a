"""What both tasks build on: configs, errors, seeding, compilation and the simulator contract."""

"""Gymnasium, Stable-Baselines3 and PettingZoo views of the batched simulators."""

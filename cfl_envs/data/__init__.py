"""Datasets, partitions, sites and mobility traces."""

"""Scoring: episodes, statistics, tables, and studies that resume."""

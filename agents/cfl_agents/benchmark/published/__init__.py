"""The studies that ship with the package: both papers, and the leaderboard."""

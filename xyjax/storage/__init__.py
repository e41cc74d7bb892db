"""Run folders, checkpoints and users' files."""

"""The absl binaries behind `xyjax <command>`."""

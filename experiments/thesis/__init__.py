"""The thesis's tables and figures. docs/thesis.md lists the binaries and their results."""

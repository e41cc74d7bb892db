"""Reads configurations that other programs stored. docs/own-data.md states the rules."""

from xyjax.storage.user_files.configurations import read_configurations
from xyjax.storage.user_files.reading import LAYOUTS, UNITS, Reading

__all__ = ["LAYOUTS", "UNITS", "Reading", "read_configurations"]

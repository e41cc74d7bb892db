from . import figures as figures
from .results import render as render

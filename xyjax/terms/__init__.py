"""The terms of an action, each a sum over the lattice of an energy of a few sites."""

from xyjax.terms.base import Term
from xyjax.terms.disorder import Disorder
from xyjax.terms.exchange import Exchange
from xyjax.terms.onsite import Power, Zeeman
from xyjax.terms.own import AngleBond, AngleSite, OnBonds, OnPattern, OnPlaquettes, OnSites

__all__ = [
    "AngleBond",
    "AngleSite",
    "Disorder",
    "Exchange",
    "OnBonds",
    "OnPattern",
    "OnPlaquettes",
    "OnSites",
    "Power",
    "Term",
    "Zeeman",
]

"""What is measured on each configuration, and the columns that follow from the means."""

from xyjax.observables.base import Column, Probe
from xyjax.observables.correlators import SliceCorrelator, StructureFactor
from xyjax.observables.field import FieldResponse
from xyjax.observables.measurements import Measurements
from xyjax.observables.orders import Harmonic, WaveOrder
from xyjax.observables.own import Observable
from xyjax.observables.vortices import windings

__all__ = [
    "Column",
    "FieldResponse",
    "Harmonic",
    "Measurements",
    "Observable",
    "Probe",
    "SliceCorrelator",
    "StructureFactor",
    "WaveOrder",
    "windings",
]

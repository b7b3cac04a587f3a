"""The scheduler, and what it takes to give it one more way to run a loop."""

from graphkit.analyzers.timing import NATIVE, NUMPY, Target, Time, Timing
from graphkit.transformers.schedule.chooser import Schedule
from graphkit.transformers.schedule.offers import Candidate, Site, Strategy, Version

__all__ = [
    "NATIVE",
    "NUMPY",
    "Candidate",
    "Schedule",
    "Site",
    "Strategy",
    "Target",
    "Time",
    "Timing",
    "Version",
]

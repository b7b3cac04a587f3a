"""Loop schedules that the user writes: named steps on named loops, each of them checked."""

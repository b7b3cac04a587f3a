"""Which sizes, numbers and strings the next kernel leaves to run time."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field

from graphkit.frontend.sameness import state_of

_FEW_TEXTS, _LONGEST_OPTION = 4, 40


@dataclass
class Policy:
    """What earlier calls have shown to vary. Paths are as in `External`."""

    shapes: dict[Hashable, tuple[int | None, ...]] = field(default_factory=dict)
    constants: dict[Hashable, object] = field(default_factory=dict)
    varying: set[Hashable] = field(default_factory=set)
    texts: dict[Hashable, set[str | bytes]] = field(default_factory=dict)
    widenings: int = 0
    widened: bool = False

    @property
    def is_general(self) -> bool:
        """Whether any size or number is left to run time."""
        return bool(self.varying) or any(None in shape for shape in self.shapes.values())

    def start(self) -> None:
        self.widenings += self.widened
        self.widened = False

    def shape(self, path: Hashable, shape: tuple[int, ...]) -> tuple[int | None, ...]:
        """The first size is static. Sizes that change become dynamic; if more do, all do."""
        key = (path, len(shape))
        before = self.shapes.get(key, shape)
        merged = tuple(old if old == new else None for old, new in zip(before, shape))
        self.widened |= merged != before
        self.shapes[key] = merged
        return merged

    def varies(self, path: Hashable, value: object) -> bool:
        if self.constants.setdefault(path, state_of(value)) != state_of(value):
            self.varying.add(path)
        return path in self.varying

    def is_data(self, path: Hashable, text: str | bytes) -> bool:
        """Whether a string is too long, or has been too many, to be the name of an option."""
        seen = self.texts.setdefault(path, set())
        if len(text) <= _LONGEST_OPTION and len(seen) <= _FEW_TEXTS:
            seen.add(text)
        return len(text) > _LONGEST_OPTION or len(seen) > _FEW_TEXTS

    def generalise(self) -> bool:
        """After a second widening, make every size other than 1 dynamic. True if that is news."""
        if not (self.widened and self.widenings):
            return False
        before = self.shapes
        self.shapes = {
            key: tuple(size if size == 1 else None for size in shape)
            for key, shape in before.items()
        }
        return self.shapes != before

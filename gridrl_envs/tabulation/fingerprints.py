"""Hashes of an env's attributes, which tell whether two visits to a state differ in anything."""

from collections.abc import Collection, Iterable

from gridrl_envs.tabulation.snapshots import KIND, Snapshot, walk

MANY_VALUES = 50  # it is quicker to see that so many have not changed than to hash them again


class Fingerprinter:
    """It looks into everything but the objects whose ids are `skipped`."""

    def __init__(self, skipped: Collection[int]) -> None:
        self.skipped = skipped
        # For each attribute with many values: the object, its hash and, if that came twice, its contents.
        self._latest: dict[str, tuple[object, int, Snapshot | None]] = {}

    def of(self, attributes: Iterable[tuple[str, object]]) -> dict[str, int]:
        """A hash of all that each attribute holds. A small dict or an object gets one for each part."""
        found = {}
        for name, value in attributes:
            if (kind := KIND[type(value)]) == "value":
                found[name] = hash(repr(value))
            elif kind != "other" and id(value) not in self.skipped:
                parts = getattr(value, "__dict__", None) if kind == "object" else value
                if (
                    isinstance(parts, dict)
                    and len(parts) < 32
                    and "." not in name.partition(".")[2]
                    and all(type(key) is str for key in parts)
                ):
                    found |= self.of((f"{name}.{key}", part) for key, part in parts.items())
                else:
                    found[name] = self._of_whole(name, value)
        return found

    def _of_whole(self, name: str, value: object) -> int:
        known, before, contents = self._latest.get(name, (None, 0, None))
        if known is value and contents and contents.is_untouched():
            return before
        values: list = []
        arrays = [item.tobytes() for kind, item in walk(value, self.skipped, values) if kind == "array"]
        now = hash((repr(values), *arrays))
        if len(values) > MANY_VALUES:
            contents = Snapshot(value, self.skipped, with_keys=True) if now == before else None
            self._latest[name] = value, now, contents
        return now

"""`heapq` and `bisect`. A heap takes the very steps of `heapq`'s, since its order can be seen."""

from __future__ import annotations

import bisect
import heapq
from typing import Any

from graphkit.ir import index, loop_form
from graphkit.ops.containers.routines import routine, type_of_item


@loop_form
def _rise(heap: Any, top: int, place: int, item: Any) -> None:
    """Put an item in the hole at `place`, or above it as far as `top`."""
    while place > top:
        above = (place - 1) >> 1
        parent = heap[above]
        if not item < parent:
            break
        heap[place] = parent
        place = above
    heap[place] = item


@loop_form
def _sink(heap: Any, top: int, item: Any) -> None:
    """Move the hole at `top` down along the lesser children, and let an item rise from there."""
    size, place = len(heap), top
    child = 2 * place + 1
    while child < size:
        if child + 1 < size:
            child += not heap[child] < heap[child + 1]
        heap[place] = heap[child]
        place = child
        child = 2 * place + 1
    _rise(heap, top, place, item)


@routine(heapq.heappush, writes=True)
def heappush(heap: Any, item: Any) -> None:
    heap.append(item)
    _rise(heap, 0, len(heap) - 1, item)


@routine(heapq.heappop, type_of_item, writes=True)
def heappop(heap: Any) -> Any:
    least = heap[0]
    last = heap.pop()
    if heap:
        _sink(heap, 0, last)
    return least


@routine(heapq.heapreplace, type_of_item, writes=True)
def heapreplace(heap: Any, item: Any) -> Any:
    least = heap[0]
    _sink(heap, 0, item)
    return least


@routine(heapq.heapify, writes=True)
def heapify(heap: Any) -> None:
    for top in range(len(heap) // 2 - 1, -1, -1):
        _sink(heap, top, heap[top])


@routine(bisect.bisect_left, index)
def bisect_left(items: Any, item: Any, low: int, high: int) -> int:
    if low < 0:
        raise ValueError("lo must be non-negative")
    while low < high:
        middle = low + ((high - low) >> 1)
        if items[middle] < item:
            low = middle + 1
        else:
            high = middle
    return low


@routine(bisect.bisect_right, index)
def bisect_right(items: Any, item: Any, low: int, high: int) -> int:
    if low < 0:
        raise ValueError("lo must be non-negative")
    while low < high:
        middle = low + ((high - low) >> 1)
        if item < items[middle]:
            high = middle
        else:
            low = middle + 1
    return low

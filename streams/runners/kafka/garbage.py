"""Keeps Python's garbage collector away from the state, which has millions of objects and no cycle."""

import asyncio
import gc
from itertools import count

# Opening a key makes thousands of objects, which are freed a moment later without any collection.
_NEW_OBJECTS = 50_000
_EVERY_S = 10
_ROUNDS_IN_A_DAY = 86400 // _EVERY_S


async def keep_collections_short() -> None:
    """Freezes the objects that survive a collection, since a full one stops a large worker for a second.

    They are still freed with their last reference. One full collection a day finds the few cycles among them.
    """
    gc.set_threshold(_NEW_OBJECTS)
    for round in count(1):
        await asyncio.sleep(_EVERY_S)
        if round % _ROUNDS_IN_A_DAY == 0:
            gc.unfreeze()
        gc.collect()
        gc.freeze()

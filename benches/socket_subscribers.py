"""Subscribers to a crowd, each to its own share: `socket_subscribers.py URL COUNT EACH FORMAT`.

EACH is a number of beings, or a JSON list with a region for each subscriber. It prints a line
when all have their state, and its counts when its standard input ends.
"""

import asyncio
import json
import struct
import sys
from collections import Counter

import uvloop
from websockets.asyncio.client import connect

counts = Counter(events=0, backwards=0, closed=0)


async def subscribe(url, share, format, ready):
    async with connect(url, compression=None, max_size=None, proxy=None) as socket:
        await socket.send(json.dumps({"type": "subscribe", **share, "format": format}))
        last = 0
        try:
            async for data in socket:
                if isinstance(data, bytes):
                    type, rows, cursor = struct.unpack_from("<xB6xI12xq", data)
                    counts["events"] += rows * (type == 130)
                elif (it := json.loads(data))["type"] == "events":
                    cursor = it["cursor"]
                    counts["events"] += len(it["events"])
                else:
                    if it["type"] == "done":
                        ready.release()
                    continue
                counts["backwards"] += cursor < last
                last = cursor
        finally:
            counts["closed"] += 1


async def main(url, count, each, format):
    ready = asyncio.Semaphore(0)
    if isinstance(each, list):
        shares = [{"region": it} for it in each]
    else:
        shares = [{"beings": list(range(it, count * each, count))} for it in range(count)]
    tasks = [asyncio.create_task(subscribe(url, it, format, ready)) for it in shares]
    async with asyncio.timeout(60):
        for _ in tasks:
            await ready.acquire()
    print("ready", flush=True)
    counts["events"] = 0
    await asyncio.to_thread(sys.stdin.read)
    print(json.dumps(counts), flush=True)


uvloop.run(main(sys.argv[1], int(sys.argv[2]), json.loads(sys.argv[3]), sys.argv[4]))

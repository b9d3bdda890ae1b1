import asyncio
import queue
import threading
import time

results, legs = queue.Queue(), set()


async def leg(until):
    await asyncio.sleep(0.001)
    if time.monotonic() < until:
        legs.add(task := asyncio.create_task(leg(until)))
        task.add_done_callback(legs.discard)
    else:
        results.put("done")


loop = asyncio.new_event_loop()
threading.Thread(target=loop.run_forever, daemon=True).start()
asyncio.run_coroutine_threadsafe(leg(time.monotonic() + 6), loop).result()
print(results.get())

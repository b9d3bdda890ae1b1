"""A FastAPI shop. Each route but the last few has a hang of its own."""

import asyncio
import os
import threading
import time

from fastapi import FastAPI, Request
from fastapi.responses import StreamingResponse

app = FastAPI()
slots, index_lock, changed = asyncio.Semaphore(2), threading.Lock(), asyncio.Event()


@app.middleware("http")
async def stamp(request, call_next):
    response = await call_next(request)
    response.headers["X-Shop"] = "1"
    return response


@app.get("/export/{form}")
async def export(form: str):
    await slots.acquire()
    width = {"csv": 1}[form]
    slots.release()
    return width


@app.get("/rebuild")
async def rebuild():
    time.sleep(60)


@app.get("/search")
async def search():
    number = 0
    while number != -1:
        number += 1


@app.get("/receipt")
async def receipt():
    printed = asyncio.Event()
    await printed.wait()


@app.get("/index")
def index():
    if not index_lock.acquire():
        return "busy"
    if not os.path.exists("absent.db"):
        return "no index"
    index_lock.release()


@app.get("/quote")
async def quote():
    reader, writer = await asyncio.open_connection("127.0.0.1", int(os.environ["BACKEND"]))
    return await reader.read(100)


@app.get("/poll")
async def poll():
    answer = asyncio.Event()
    await asyncio.wait_for(answer.wait(), 120)


@app.get("/changes")
async def changes():
    await changed.wait()


@app.post("/changes")
async def change():
    changed.set()


@app.get("/presence")
async def presence(request: Request):
    while not await request.is_disconnected():
        await asyncio.sleep(0.5)


@app.get("/feed")
async def feed():
    async def lines(inbox=asyncio.Queue()):
        yield "hello\n"
        while True:
            yield await inbox.get()

    return StreamingResponse(lines())


@app.get("/")
async def health():
    await asyncio.sleep(0.001)
    return "ok"

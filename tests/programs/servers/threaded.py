"""A Flask shop. Each route but the last few has a hang of its own."""

import os
import queue
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from flask import Flask, Response

app = Flask(__name__)
rates_lock, stock, ledger = threading.Lock(), threading.Lock(), threading.Lock()
both = threading.Barrier(2)
renderers = ThreadPoolExecutor(1)
news = threading.Condition()


def ask_backend():
    with socket.create_connection(("127.0.0.1", int(os.environ["BACKEND"]))) as backend:
        return backend.recv(100)


@app.get("/rates/<currency>")
def rates(currency):
    with rates_lock:
        return ask_backend()


@app.get("/quote")
def quote():
    return ask_backend()


@app.get("/move/<direction>")
def move(direction):
    first, second = (stock, ledger) if direction == "in" else (ledger, stock)
    with first:
        both.wait()
        with second:
            return "moved"


def render_page():
    return renderers.submit(str, "header").result()


@app.get("/page")
def page():
    return renderers.submit(render_page).result()


@app.get("/settings")
def settings():
    while True:
        try:
            return open("absent.toml").read()
        except OSError:
            time.sleep(0.2)


@app.get("/poll")
def poll():
    with news:
        news.wait(120)
    return "nothing new"


@app.get("/feed")
def feed():
    def lines(inbox=queue.Queue()):
        yield "hello\n"
        yield from iter(inbox.get, None)

    return Response(lines())


@app.get("/")
def health():
    with health_lock:
        time.sleep(0.001)
    return "ok"


health_lock = threading.Lock()

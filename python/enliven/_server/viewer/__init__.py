"""The live view in a browser: its page, and the routes that only it needs. They all only read."""

from fastapi import FastAPI

from enliven._server.engine.host import Host
from enliven._server.viewer import page, routes


def install(app: FastAPI, host: Host) -> None:
    routes.install(app, host)
    page.install(app)

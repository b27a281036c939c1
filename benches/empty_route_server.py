"""`enliven serve` with one more route, which does nothing and is tried first."""

import sys
from functools import partial

from enliven._cli import main, serving
from enliven._server.app import make_app


def add_empty_route(app):
    @app.get("/empty")
    async def empty():
        return {}


if __name__ == "__main__":
    serving.make_app = partial(make_app, extend=add_empty_route)
    sys.exit(main(["serve", *sys.argv[1:]]))

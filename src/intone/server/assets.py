"""Serves the browser pages in intone/static."""

import mimetypes
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

_STATIC_DIRECTORY = Path(__file__).parents[1] / "static"
_MEDIA_TYPES = {
    ".js": "text/javascript",
    ".css": "text/css",
    ".html": "text/html",
    ".svg": "image/svg+xml",
}
_PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; media-src blob:; "
    "frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    # Revalidate, so that a browser never mixes cached scripts with those of a newer release.
    "Cache-Control": "no-cache",
}


def mount_page(app: FastAPI, page_name: str) -> None:
    """Serve a page at /, its files under /page, and the shared files under /page/shared.

    Args:
        app: The application to add the routes to.
        page_name: The page's subdirectory of intone/static.
    """
    # Windows reads media types from the registry, which often maps .js to text/plain.
    for suffix, media_type in _MEDIA_TYPES.items():
        mimetypes.add_type(media_type, suffix)
    page_directory = _STATIC_DIRECTORY / page_name

    @app.get("/", include_in_schema=False)
    async def get_page() -> Response:
        return FileResponse(page_directory / "index.html", headers=_PAGE_HEADERS)

    app.mount("/page/shared", _PageFiles(directory=_STATIC_DIRECTORY / "shared"))
    app.mount("/page", _PageFiles(directory=page_directory))


class _PageFiles(StaticFiles):
    """Adds the page's headers, because index.html is also reachable as a static file."""

    def file_response(self, *args: Any, **kwargs: Any) -> Response:
        response = super().file_response(*args, **kwargs)
        response.headers.update(_PAGE_HEADERS)
        return response

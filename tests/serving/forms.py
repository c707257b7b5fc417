"""Requests as other programs than our client send them."""

import io
import socket
import zipfile

from tests import toy


def text(field, value):
    return field, (None, value)


def file(field, name, data):
    return field, (name, data)


def support_parts(**options):
    return [
        part
        for label, images in toy.support(**options).items()
        for number, image in enumerate(images)
        for part in (file("support", f"{label}-{number}.png", image), text("labels", label))
    ]


def task_parts(targets=1, name="target"):
    image = toy.png("red", 77)
    return [*support_parts(), *(file("target", f"{name}-{number}.png", image) for number in range(targets))]


def zipped(members):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as writer:
        for name, data in members.items():
            writer.writestr(name, data)
    return archive.getvalue()


def fault(response):
    """(status, code, message)"""
    error = response.json()["error"]
    return response.status_code, error["code"], error["message"]


def open_request(server, headers, body=b"", route="/adapt_and_predict"):
    """Send the start of a request, and leave the connection to the caller."""
    connection = socket.create_connection(("127.0.0.1", server.port), timeout=60)
    head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    connection.sendall(f"POST {route} HTTP/1.1\r\n{head}\r\n".encode() + body)
    return connection

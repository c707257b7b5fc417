"""What the client and the server both know of HTTP requests and replies."""

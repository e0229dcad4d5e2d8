"""The HTTP and WebSocket service, and the server of the labeling page."""

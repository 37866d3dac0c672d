"""The messages between a server and its runners and other clients."""

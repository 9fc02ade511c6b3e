"""The documents that clients send and receive. Imports nothing else of ours."""

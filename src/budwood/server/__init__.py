"""The HTTP server. Its libraries are an extra, so nothing is imported here."""

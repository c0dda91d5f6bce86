"""Other makers' APIs, each a thin adapter over one kind of request and reply."""

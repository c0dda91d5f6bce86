"""The page's conversations. The server keeps and answers them, so that they outlast a browser."""

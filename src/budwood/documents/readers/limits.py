"""Bounds on one document. Text and HTML files are bounded by `text.MAX_TEXT_BYTES` instead."""

# PDF and Word files are mostly pictures, which are never unpacked.
MAX_FILE_BYTES = 512_000_000
MAX_UNPACKED_BYTES = 128_000_000
MAX_PDF_PAGES = 20_000
MAX_CHARACTERS = 64_000_000

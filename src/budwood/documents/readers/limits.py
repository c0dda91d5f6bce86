"""Bounds on one document. Files of text are bounded by `text.MAX_TEXT_BYTES` instead."""

# PDF and Office files are mostly pictures, which are never unpacked.
MAX_FILE_BYTES = 512_000_000
MAX_UNPACKED_BYTES = 128_000_000
# A sheet's markup is some ten times its text.
MAX_UNPACKED_SHEET_BYTES = 512_000_000
MAX_PDF_PAGES = 20_000
MAX_CHARACTERS = 64_000_000
MAX_ATTACHMENT_DEPTH = 8

# What the reading process may use for one file. The time is CPU time, whatever else is running.
MEMORY_BYTES = 1_000_000_000
MEMORY_FOR_EACH_BYTE = 30
MOST_MEMORY_BYTES = 3_000_000_000
SECONDS = 20.0
SECONDS_FOR_EACH_BYTE = 10e-6
MOST_SECONDS = 600.0
SECONDS_FOR_UNPACKED_BYTE = 1e-6
MEMORY_FOR_UNPACKED_BYTE = 4
# Each 25 pages of a PDF, and each message of a mailbox, may take `SECONDS` anew.
SECONDS_FOR_EACH_SCAN = 300.0
OCR_MEMORY_BYTES = 1_000_000_000
STALLED_SECONDS = 20.0

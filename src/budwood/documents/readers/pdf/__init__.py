"""PDFs and scans. LiteParse finds a page's layout, and PDFium tells what that leaves out."""

from budwood.documents.readers.pdf.document import read_pdf, read_picture

__all__ = ["read_pdf", "read_picture"]

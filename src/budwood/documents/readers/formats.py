"""Choosing the reader for a file. Each is imported only when a file needs it."""

import io
import zipfile

from budwood.documents.readers import limits
from budwood.documents.readers.content import Content, read_plain
from budwood.documents.readers.kinds import HEAD, damaged, kind_of, locked
from budwood.documents.readers.reading import Reading
from budwood.util.errors import InputError


def read_any(data: bytes, reading: Reading) -> Content:
    name = reading.name
    try:
        return _read(data, reading)
    except InputError:
        raise
    except ImportError as error:
        raise InputError(f"{name} needs {error.name} to be read. Reinstall Budwood.") from None
    except MemoryError:
        raise InputError(f"{name} needs more memory to read than there is. Split it.") from None
    except Exception as error:  # A damaged file can fail in any way inside a library.
        raise damaged(name) from error


def _read(data: bytes, reading: Reading) -> Content:
    name = reading.name
    match kind_of(data[:HEAD], name):
        case "text":
            return read_plain(data, name)
        case "html":
            from budwood.documents.readers.html import read_html

            return read_html(data, name)
        case "csv":
            from budwood.documents.readers.delimited import read_delimited

            return read_delimited(data, name)
        case "notebook":
            from budwood.documents.readers.notebook import read_notebook

            return read_notebook(data, name)
        case "mail" | "mailbox" as kind:
            from budwood.documents.readers.mail import read_mail, read_mailbox

            return (read_mail if kind == "mail" else read_mailbox)(data, reading, read_any)
        case "pdf" | "picture" as kind:
            from budwood.documents.readers.pdf import read_pdf, read_picture

            return (read_pdf if kind == "pdf" else read_picture)(data, reading)
        case "rtf":
            from budwood.documents.readers.office import read_rtf

            return read_rtf(data, name)
        case "zip":
            return _read_zip(data, reading)
        case "ole":
            return _read_ole(data, reading)


def _read_zip(data: bytes, reading: Reading) -> Content:
    from budwood.documents.readers import office, sheets, word
    from budwood.documents.readers.package import Package

    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        package = Package(archive, name := reading.name)
        # Markup packs so well that the file's size says little about the work.
        unpacked = min(
            sum(one.file_size for one in package.markup()), limits.MAX_UNPACKED_SHEET_BYTES
        )
        reading.allow(
            limits.SECONDS + limits.SECONDS_FOR_UNPACKED_BYTE * unpacked,
            limits.MEMORY_FOR_UNPACKED_BYTE * unpacked,
        )
        if package.main.startswith("xl/"):
            return sheets.read_xlsx(package)
        if package.main.startswith("ppt/"):
            return office.read_zipped(package, "pptx")
        if package.main:
            return word.read_word(package)
        if "opendocument" in package.media_type and package.is_encrypted():
            raise locked(name)
        if "opendocument.spreadsheet" in package.media_type:
            return sheets.read_ods(package)
        if "opendocument.presentation" in package.media_type:
            return office.read_zipped(package, "odp")
        if "opendocument.text" in package.media_type:
            return office.read_zipped(package, "odt")
        if "epub" in package.media_type:
            return office.read_zipped(package, "epub")
    raise InputError(f"{name} is a zip archive, and no document. Unpack it, and add the files.")


def _read_ole(data: bytes, reading: Reading) -> Content:
    """The container of Office's files before 2007, and of those with a password since."""
    import olefile

    from budwood.documents.readers import mail, office, sheets

    name = reading.name
    with olefile.OleFileIO(io.BytesIO(data)) as container:
        if container.exists("EncryptedPackage"):
            raise locked(name)
        if container.exists("WordDocument"):
            return office.read_doc(data, name, container.openstream("WordDocument").read())
        if container.exists("PowerPoint Document"):
            return office.read_ppt(data, name)
        if container.exists("Workbook") or container.exists("Book"):
            return sheets.read_xls(data, name)
        if container.exists("__properties_version1.0"):
            return mail.read_outlook(data, reading, read_any)
    raise InputError(f"{name} is a binary file, of a kind that Budwood does not read.")

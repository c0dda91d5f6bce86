"""Small files of each format, built from their parts."""

import hashlib
import io
import struct
import zipfile
import zlib

PICTURE = b"q 600 0 0 800 0 0 cm BI /W 2 /H 2 /BPC 8 /CS /G ID \xf0\xf1\xf2\xf3 EI Q\n"
HELVETICA = b"<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>"
PADDING = bytes.fromhex("28bf4e5e4e758a4164004e56fffa01082e2e00b6d0683e802f0ca9fe6453697a")


def rc4(key, data):
    box, j = list(range(256)), 0
    for i in range(256):
        j = (j + box[i] + key[i % len(key)]) % 256
        box[i], box[j] = box[j], box[i]
    result, j = bytearray(), 0
    for count, byte in enumerate(data, 1):
        i = count % 256
        j = (j + box[i]) % 256
        box[i], box[j] = box[j], box[i]
        result.append(byte ^ box[(box[i] + box[j]) % 256])
    return bytes(result)


def pdf(*pages, password=None, fields=(), deflated=False, font=HELVETICA):
    """A page is its lines or its operators. A password uses the standard handler's revision 2."""
    padded = ((password or b"") + PADDING)[:32]
    key = hashlib.md5(padded + bytes(32) + b"\xfc\xff\xff\xff" + b"id").digest()[:5]
    kids = b" ".join(b"%d 0 R" % (5 + 2 * index) for index in range(len(pages)))
    widgets = b" ".join(b"%d 0 R" % (5 + 2 * len(pages) + n) for n in range(len(fields)))
    form = b"/AcroForm<</Fields[%s]>>" % widgets if fields else b""
    objects = [
        b"<</Type/Catalog/Pages 2 0 R%s>>" % form,
        b"<</Type/Pages/Count %d/Kids[%s]>>" % (len(pages), kids),
        font,
        b"<</Filter/Standard/V 1/R 2/P -4/O<%s>/U<%s>>>"
        % (b"00" * 32, rc4(key, PADDING).hex().encode()),
    ]
    for lines in pages:
        number = len(objects) + 2
        if isinstance(stream := lines, list):
            shown = "".join(f"({line})' " for line in lines)
            stream = f"BT /F 12 Tf 14 TL 50 700 Td {shown}ET".encode("cp1252")
        if password is not None:
            stream = rc4(hashlib.md5(key + number.to_bytes(5, "little")).digest()[:10], stream)
        objects += [
            b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]/Resources<</Font<</F 3 0 R>>>>"
            b"/Annots[%s]/Contents %d 0 R>>" % (widgets, number),
            b"<</Length %d%s>>stream\n%s\nendstream"
            % (len(stream), b"/Filter/FlateDecode" * deflated, stream),
        ]
    objects += [f"<</Type/Annot/Subtype/Widget/F 4{field}>>".encode() for field in fields]
    data, table = b"%PDF-1.4\n", b"xref\n0 %d\n0000000000 65535 f \n" % (len(objects) + 1)
    for number, body in enumerate(objects, 1):
        table += b"%010d 00000 n \n" % len(data)
        data += b"%d 0 obj\n%s\nendobj\n" % (number, body)
    lock = b"" if password is None else b"/Encrypt 4 0 R/ID[(id)(id)]"
    trailer = b"trailer<</Size %d/Root 1 0 R%s>>\n" % (len(objects) + 1, lock)
    return data + table + trailer + b"startxref\n%d\n%%%%EOF\n" % len(data)


def at(x, y, text, size=10):
    return f"BT /F {size} Tf {x} {y} Td ({text}) Tj ET\n".encode("cp1252")


def pdf_bomb(megabytes):
    packer = zlib.compressobj(1)
    stream = b"".join(packer.compress(b" " * 1_000_000) for _ in range(megabytes))
    return pdf(stream + packer.flush(), deflated=True)


def zipped(members, method=zipfile.ZIP_DEFLATED):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", method) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return data.getvalue()


def docx(body, prolog="", method=zipfile.ZIP_DEFLATED, **parts):
    def relations(targets):
        links = (f'<Relationship Type="a/{kind}" Target="{to}"/>' for kind, to in targets.items())
        return f"<Relationships>{''.join(links)}</Relationships>"

    space = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main" xmlns:mc="mc"'
    members = {
        f"word/{kind}.xml": f"{prolog}<w:{kind} {space}>{xml}</w:{kind}>"
        for kind, xml in (parts | {"document": f"<w:body>{body}</w:body>"}).items()
    }
    members["_rels/.rels"] = relations({"officeDocument": "/word/document.xml"})
    members["word/_rels/document.xml.rels"] = relations({kind: f"{kind}.xml" for kind in parts})
    return zipped(members, method)


def run(text):
    return f"<w:r><w:t>{text}</w:t></w:r>"


def p(text, properties="", more=""):
    return f"<w:p><w:pPr>{properties}</w:pPr>{run(text)}{more}</w:p>"


def item(text, numbering, level=0):
    return p(text, f'<w:numPr><w:ilvl w:val="{level}"/><w:numId w:val="{numbering}"/></w:numPr>')


def table(*rows):
    cells = ("".join(f"<w:tc>{cell}</w:tc>" for cell in row) for row in rows)
    return f"<w:tbl><w:tblPr/>{''.join(f'<w:tr>{row}</w:tr>' for row in cells)}</w:tbl>"


def pptx(*slides):
    """Each slide is its shapes. Their files are numbered backwards, as after a reordering."""
    base = "http://schemas.openxmlformats.org"
    related = f"{base}/officeDocument/2006/relationships"
    spaces = (
        f'xmlns:p="{base}/presentationml/2006/main" xmlns:a="{base}/drawingml/2006/main" '
        f'xmlns:r="{related}"'
    )

    def relations(kind, targets):
        links = "".join(
            f'<Relationship Id="r{n}" Type="{related}/{kind}" Target="{to}"/>'
            for n, to in enumerate(targets)
        )
        return f'<Relationships xmlns="{base}/package/2006/relationships">{links}</Relationships>'

    names = [f"slides/slide{len(slides) - n}.xml" for n in range(len(slides))]
    listed = "".join(f'<p:sldId id="{256 + n}" r:id="r{n}"/>' for n in range(len(slides)))
    return zipped(
        {
            "_rels/.rels": relations("officeDocument", ["ppt/presentation.xml"]),
            "ppt/_rels/presentation.xml.rels": relations("slide", names),
            "ppt/presentation.xml": (
                f"<p:presentation {spaces}><p:sldIdLst>{listed}</p:sldIdLst></p:presentation>"
            ),
        }
        | {
            f"ppt/{name}": f"<p:sld {spaces}><p:cSld><p:spTree>{xml}</p:spTree></p:cSld></p:sld>"
            for name, xml in zip(names, slides, strict=True)
        }
    )


def opendocument(kind, body, styles=""):
    base = "urn:oasis:names:tc:opendocument:xmlns"
    names = {name: name for name in ("office", "text", "table", "style", "presentation")}
    spaces = " ".join(
        f'xmlns:{k}="{base}:{v}:1.0"' for k, v in (names | {"draw": "drawing"}).items()
    )
    content = (
        f"<office:document-content {spaces}><office:automatic-styles>{styles}"
        f"</office:automatic-styles><office:body><office:{kind}>{body}</office:{kind}>"
        "</office:body></office:document-content>"
    )
    return zipped(
        {"mimetype": f"application/vnd.oasis.opendocument.{kind}", "content.xml": content}
    )


def placed(content):
    lines = zip(content.places, content.text.split("\n"), strict=True)
    return [(place, line) for place, line in lines if line]


def compound(streams):
    """An OLE file. Each stream is padded to 4,096 bytes, below which it would be stored apart."""
    end, free = 0xFFFFFFFE, 0xFFFFFFFF

    def entry(name, kind, right, child, start, size):
        raw = f"{name}\0".encode("utf-16-le")
        return struct.pack(
            "<64sHBB3I36xIQ", raw, len(raw), kind, 1, free, right, child, start, size
        )

    table, body = [0xFFFFFFFD, 2, end], b""
    entries = entry("Root Entry", 5, free, 1, end, 0)
    for number, (name, data) in enumerate(streams.items(), 1):
        right = number + 1 if number < len(streams) else free
        entries += entry(name, 2, right, free, len(table), 4096)
        table += [*range(len(table) + 1, len(table) + 8), end]
        body += data.ljust(4096, b"\0")
    header = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + struct.pack(
        "<16x5H10x9I", 62, 3, 0xFFFE, 9, 6, 1, 1, 0, 4096, end, 0, end, 0, 0
    )
    sectors = struct.pack(f"<{len(table)}I", *table).ljust(512, b"\xff")
    return header.ljust(512, b"\xff") + sectors + entries.ljust(1024, b"\0") + body
